// Command client puts franz-go behind the command line that ../README.md describes.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	command, args := os.Args[1], os.Args[4:]
	opts := []kgo.Opt{kgo.SeedBrokers(strings.Split(os.Args[2], ",")...), kgo.ClientID(os.Args[3])}
	if os.Getenv("CHAOS_CLIENT_TRACE") != "" {
		now := func() string { return time.Now().UTC().Format("15:04:05.000 ") }
		opts = append(opts, kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelDebug, now)))
	}
	var err error
	switch command {
	case "produce":
		err = produce(opts, args[0], args[1], args[2])
	case "consume":
		err = consume(opts, args[0], args[1], args[2] == "explicit", args[3] == "sync")
	default:
		err = fmt.Errorf("unknown command %s", command)
	}
	if err != nil {
		log.Fatal(err)
	}
}
