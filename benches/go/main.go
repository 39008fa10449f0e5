// Driver.java for franz-go, as far as bulk and one-at-a-time rounds need it.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strings"
)

func main() {
	seeds := strings.Split(os.Args[1], ",")
	var flow *round
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		line := input.Text()
		words, starts := strings.CutPrefix(line, "round start ")
		switch {
		case starts:
			flow = startRound(seeds, parseSettings(words))
		case line == "round count":
		case line == "round mark":
			flow.confirmations.forgetGaps()
		case line == "round drain":
			flow.drain()
		case line == "round finish":
			flow.finish()
		case line == "round produced":
			fmt.Println(flow.confirmations.count())
			continue
		case line == "round gap":
			fmt.Println(flow.confirmations.longestGap().Microseconds())
			continue
		default:
			log.Fatalf("the franz-go driver has no command %q", line)
		}
		fmt.Println(flow.total((*ledger).accepted))
	}
}

// A round with a dead producer or worker would still yield a figure, and a wrong one.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
