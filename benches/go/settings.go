package main

import (
	"log"
	"strconv"
	"strings"
)

// fixed has the settings of which this driver can meet only one value.
var fixed = map[string]string{
	"keys": "0", "groups": "1", "release.every": "0", "senders": "0", "rate": "0", "prefill": "0",
	"payload": "random",
}

// settings is the part of Settings.java that this driver can meet.
type settings struct {
	partitions, replicas, recordBytes, workers, backlog, burst int
	commitSync                                                 bool
	group, topic                                               map[string]string
}

// parseSettings reads KEY=VALUE words, of which a key's last wins.
func parseSettings(words string) settings {
	s := settings{replicas: 3, group: map[string]string{}, topic: map[string]string{}}
	numbers := map[string]*int{
		"partitions": &s.partitions, "replicas": &s.replicas, "record.bytes": &s.recordBytes,
		"workers": &s.workers, "backlog": &s.backlog, "burst": &s.burst,
	}
	last := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		last[key] = value
	}
	for key, value := range last {
		switch section, name, _ := strings.Cut(key, "."); section {
		case "producer", "consumer", "rabbitmq", "nats":
		case "group":
			s.group[name] = value
		case "topic":
			s.topic[name] = value
		default:
			if number := numbers[key]; number != nil {
				*number = must(strconv.Atoi(value))
			} else if key == "commit.sync" {
				s.commitSync = must(strconv.ParseBool(value))
			} else if only, known := fixed[key]; !known || value != only {
				log.Fatalf("the franz-go driver cannot meet %s=%s", key, value)
			}
		}
	}
	if s.recordBytes < 16 || s.burst < 1 || s.burst > s.backlog || s.workers < 1 {
		log.Fatal("a round needs workers, record.bytes of at least 16, and burst between 1 and backlog")
	}
	return s
}
