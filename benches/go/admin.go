package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func configureGroup(client *kgo.Client, name string, values map[string]string) {
	group := kmsg.IncrementalAlterConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: name,
	}
	for key, value := range values {
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value}
		group.Configs = append(group.Configs, change)
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, group)
	response := must(request.RequestWith(context.Background(), client))
	check(kerr.ErrorForCode(response.Resources[0].ErrorCode))
}

func createTopic(client *kgo.Client, name string, s settings) {
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: int32(s.partitions), ReplicationFactor: int16(s.replicas),
	}
	for key, value := range s.topic {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response := must(request.RequestWith(context.Background(), client))
	check(kerr.ErrorForCode(response.Topics[0].ErrorCode))
}

func deleteTopic(client *kgo.Client, name string) {
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames = []string{name}
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	response := must(request.RequestWith(context.Background(), client))
	check(kerr.ErrorForCode(response.Topics[0].ErrorCode))
}
