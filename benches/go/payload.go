package main

import (
	"bytes"
	"encoding/binary"
	"log"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	headerBytes = 8
	poolBytes   = 1 << 21
)

// payload makes values that say where they belong, and go on with noise that depends on that.
type payload struct {
	filler int
	pool   []byte
}

func newPayload(recordBytes int) payload {
	p := payload{recordBytes - headerBytes, make([]byte, poolBytes+recordBytes)}
	must(rand.NewChaCha8([32]byte{}).Read(p.pool))
	return p
}

func (p payload) appendTo(values []byte, partition, offset int) []byte {
	values = binary.LittleEndian.AppendUint64(values, header(partition, offset))
	return append(values, p.stretch(partition, offset)...)
}

func (p payload) check(record *kgo.Record) {
	partition, offset, value := int(record.Partition), int(record.Offset), record.Value
	if len(value) < headerBytes ||
		binary.LittleEndian.Uint64(value) != header(partition, offset) ||
		!bytes.Equal(value[headerBytes:], p.stretch(partition, offset)) {
		log.Fatalf("%d:%d is damaged or misplaced", partition, offset)
	}
}

func header(partition, offset int) uint64 {
	return uint64(partition)<<32 | uint64(offset)
}

func (p payload) stretch(partition, offset int) []byte {
	from := (partition*104_729 + offset*p.filler) % poolBytes
	return p.pool[from : from+p.filler]
}
