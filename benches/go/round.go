package main

import (
	"context"
	"crypto/rand"
	"log"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	bulkRecords  = 5000
	nap          = 5 * time.Millisecond
	longestStall = 90 * time.Second
)

// round is one producer and a share group of workers, on a topic and a group of their own.
type round struct {
	settings
	name          string
	seeds         kgo.Opt
	client        *kgo.Client
	payload       payload
	ledgers       []ledger
	confirmations confirmations
	unserved      atomic.Int64
	stopProducer  func()
	stopWorkers   func()
}

// startRound returns once every worker has had a record.
func startRound(seeds []string, s settings) *round {
	r := &round{
		settings: s,
		name:     "bench-" + rand.Text(),
		seeds:    kgo.SeedBrokers(seeds...),
		payload:  newPayload(s.recordBytes),
		ledgers:  make([]ledger, s.partitions),
	}
	r.client = must(kgo.NewClient(r.seeds,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// Its default is snappy, where the other clients have none.
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(max(262_144, s.recordBytes+1024))),
		kgo.MaxBufferedRecords(s.partitions*s.backlog),
		// A new topic may not have reached every broker yet.
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(-1)))
	configureGroup(r.client, r.name, s.group)
	createTopic(r.client, r.name, s)
	r.confirmations.forgetGaps()
	r.unserved.Store(int64(s.workers))
	r.stopProducer = start(1, r.produce)
	r.stopWorkers = start(s.workers, r.work)
	awaitZero("workers have had no record", func() int { return int(r.unserved.Load()) })
	return r
}

// drain fails unless every record that was sent is received and confirmed as accepted.
func (r *round) drain() {
	r.stopProducer()
	awaitZero("records are missing", func() int { return r.total((*ledger).outstanding) })
}

func (r *round) finish() {
	r.stopWorkers()
	deleteTopic(r.client, r.name)
	r.client.Close()
}

func (r *round) total(count func(*ledger) int) (sum int) {
	for i := range r.ledgers {
		sum += count(&r.ledgers[i])
	}
	return sum
}

// produce tops up each partition by itself, so that a slow one never starves another's workers.
func (r *round) produce(wanted context.Context) {
	// While a new partition's leader is starting, Kafka may refuse a producer's first batch and
	// take its second, which reorders them.
	for partition := range r.partitions {
		r.send(partition, 1)
	}
	check(r.client.Flush(context.Background()))
	for wanted.Err() == nil {
		allFull := true
		for partition := range r.partitions {
			if r.ledgers[partition].outstanding()+r.burst <= r.backlog {
				r.send(partition, r.burst)
				allFull = false
			}
		}
		if allFull {
			time.Sleep(nap)
		}
	}
	check(r.client.Flush(context.Background()))
}

func (r *round) send(partition, count int) {
	first := r.ledgers[partition].send(count)
	records := make([]kgo.Record, count)
	values := make([]byte, 0, count*r.recordBytes)
	last := &records[count-1]
	onSent := func(record *kgo.Record, err error) {
		check(err)
		// A partition's records are confirmed in order, so the last stands for all.
		if record == last {
			r.confirmations.add(count)
		}
	}
	for i := range records {
		values = r.payload.appendTo(values, partition, first+i)
		record := &records[i]
		record.Topic, record.Partition, record.Value = r.name, int32(partition), values[i*r.recordBytes:]
		r.client.Produce(context.Background(), record, onSent)
	}
}

// work flushes each poll's acceptances, because the client's callback names no offsets.
func (r *round) work(wanted context.Context) {
	var refused sync.Map
	onAcknowledged := func(_ *kgo.Client, results kgo.ShareAckResults) {
		for _, result := range results {
			if result.Err != nil {
				log.Print("an acknowledgement failed: ", result.Err)
				refused.Store(result.Partition, true)
			}
		}
	}
	options := []kgo.Opt{
		r.seeds, kgo.ConsumeTopics(r.name), kgo.ShareGroup(r.name), kgo.ShareAckCallback(onAcknowledged),
	}
	if r.commitSync {
		options = append(options, kgo.ShareMaxRecords(1), kgo.ShareMaxRecordsStrict())
	} else {
		options = append(options, kgo.ShareMaxRecords(bulkRecords))
	}
	client := must(kgo.NewClient(options...))
	defer client.Close()

	markServed := sync.OnceFunc(func() { r.unserved.Add(-1) })
	for {
		fetches := client.PollFetches(wanted)
		if wanted.Err() != nil {
			return
		}
		check(fetches.Err())
		if fetches.Empty() {
			continue
		}
		fetches.EachRecord(r.payload.check)
		client.MarkAcks(kgo.AckAccept)
		check(client.FlushAcks(context.Background()))
		// A refused acknowledgement leaves its records outstanding until they come again.
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			if _, wasRefused := refused.Load(fetched.Partition); !wasRefused {
				r.ledgers[fetched.Partition].accept(fetched.Records)
			}
		})
		refused.Clear()
		markServed()
	}
}

// start runs copies of a task, and returns a function that stops them and waits.
func start(copies int, task func(wanted context.Context)) func() {
	wanted, dismiss := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range copies {
		running.Go(func() { task(wanted) })
	}
	return func() {
		dismiss()
		running.Wait()
	}
}

// awaitZero waits for as long as the count keeps falling.
func awaitZero(what string, count func() int) {
	lowest, lastFell := math.MaxInt, time.Now()
	for now := count(); now > 0; now = count() {
		if now < lowest {
			lowest, lastFell = now, time.Now()
		} else if time.Since(lastFell) > longestStall {
			log.Fatal(now, " ", what)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
