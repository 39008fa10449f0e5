package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var statuses = map[string]kgo.AckStatus{
	"accept":  kgo.AckAccept,
	"release": kgo.AckRelease,
	"reject":  kgo.AckReject,
}

// consume reports each delivery and, in explicit mode, takes its verdict from standard input.
func consume(opts []kgo.Opt, topic, group string, explicit, sync bool) error {
	opts = append(opts, kgo.ConsumeTopics(topic), kgo.ShareGroup(group), kgo.ShareAckCallback(reportCommit))
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()

	input, verdicts := readVerdicts()
	for last := false; !last; {
		// franz-go accepts implicitly only by polling, so one more poll follows the end of input.
		last = input.Err() != nil
		records := poll(client)
		if len(records) > 0 {
			fmt.Println("polled", len(records))
		}
		for _, record := range records {
			fmt.Println("delivered", record.Partition, record.Offset, record.DeliveryCount(), string(record.Value))
			if explicit {
				verdict, open := <-verdicts
				if !open {
					return nil
				}
				record.Ack(verdict)
			}
		}
		// Without a flush, acknowledgements leave in the background: franz-go's asynchronous commit.
		if sync {
			if err := client.FlushAcks(context.Background()); err != nil {
				return err
			}
		}
	}
	return nil
}

func poll(client *kgo.Client) []*kgo.Record {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	fetches := client.PollFetches(ctx)
	fetches.EachError(func(_ string, _ int32, err error) {
		if !errors.Is(err, context.DeadlineExceeded) {
			fmt.Println("failed", err)
		}
	})
	return fetches.Records()
}

func reportCommit(_ *kgo.Client, results kgo.ShareAckResults) {
	for _, result := range results {
		if result.Err != nil {
			fmt.Println("failed", result.Err)
		} else {
			fmt.Println("committed", result.Partition)
		}
	}
}

// readVerdicts returns the verdicts on standard input, and a context that ends with it.
func readVerdicts() (context.Context, <-chan kgo.AckStatus) {
	ctx, cancel := context.WithCancel(context.Background())
	verdicts := make(chan kgo.AckStatus)
	go func() {
		defer cancel()
		defer close(verdicts)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			verdicts <- statuses[input.Text()]
		}
	}()
	return ctx, verdicts
}
