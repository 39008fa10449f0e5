// Command worker takes jobs from the topic "jobs", as one of any number of workers.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	brokers := cmp.Or(os.Getenv("BROKERS"), "localhost:9092")
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.ShareGroup("workers"),
		kgo.ConsumeTopics("jobs"),
	)
	if err != nil {
		log.Fatal(err)
	}
	// Closing sends the last acknowledgements, and hands unfinished jobs to other workers.
	defer client.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		for _, job := range fetches.Records() {
			fmt.Printf("%s, delivery %d\n", job.Value, job.DeliveryCount())
			// AckRelease retries it instead, and AckReject makes it a dead letter.
			job.Ack(kgo.AckAccept)
		}
	}
}
