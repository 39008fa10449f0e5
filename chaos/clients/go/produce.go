package main

import (
	"bufio"
	"context"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
)

var ackModes = map[string]kgo.Acks{"0": kgo.NoAck(), "1": kgo.LeaderAck(), "all": kgo.AllISRAcks()}

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// produce sends each line of standard input as a record.
func produce(opts []kgo.Opt, topic, acks, codec string) error {
	opts = append(opts,
		kgo.AllowAutoTopicCreation(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RequiredAcks(ackModes[acks]),
		kgo.ProducerBatchCompression(codecs[codec]),
	)
	if acks != "all" {
		opts = append(opts, kgo.DisableIdempotentWrite())
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()

	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		record := &kgo.Record{Topic: topic}
		if _, err := fmt.Sscan(input.Text(), &record.Partition, &record.Value); err != nil {
			return err
		}
		client.Produce(context.Background(), record, reportProduce)
	}
	return client.Flush(context.Background())
}

func reportProduce(record *kgo.Record, err error) {
	if err != nil {
		fmt.Println("failed", err)
	} else {
		fmt.Println("produced", record.Partition, record.Offset, string(record.Value))
	}
}
