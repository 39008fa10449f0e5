// Command client puts franz-go behind the command line that ../README.md describes.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	command, args := os.Args[1], os.Args[4:]
	opts := []kgo.Opt{kgo.SeedBrokers(strings.Split(os.Args[2], ",")...), kgo.ClientID(os.Args[3])}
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
