package main

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ledger is one partition's account of the records sent and accepted.
type ledger struct {
	lock       sync.Mutex
	isAccepted []bool
	count      int
}

// send counts records as sent, and returns the offset of the first.
func (l *ledger) send(records int) int {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.isAccepted = append(l.isAccepted, make([]bool, records)...)
	return len(l.isAccepted) - records
}

// accept counts each record once, however often it is delivered and accepted.
func (l *ledger) accept(records []*kgo.Record) {
	l.lock.Lock()
	defer l.lock.Unlock()
	for _, record := range records {
		if !l.isAccepted[record.Offset] {
			l.isAccepted[record.Offset] = true
			l.count++
		}
	}
}

func (l *ledger) accepted() int {
	l.lock.Lock()
	defer l.lock.Unlock()
	return l.count
}

func (l *ledger) outstanding() int {
	l.lock.Lock()
	defer l.lock.Unlock()
	return len(l.isAccepted) - l.count
}

// confirmations is what the broker has confirmed to the producer, and its longest silence.
type confirmations struct {
	lock    sync.Mutex
	records int
	latest  time.Time
	gap     time.Duration
}

func (c *confirmations) add(records int) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.records += records
	c.gap = max(c.gap, time.Since(c.latest))
	c.latest = time.Now()
}

func (c *confirmations) count() int {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.records
}

func (c *confirmations) forgetGaps() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.latest, c.gap = time.Now(), 0
}

func (c *confirmations) longestGap() time.Duration {
	c.lock.Lock()
	defer c.lock.Unlock()
	return max(c.gap, time.Since(c.latest))
}
