package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

func canAsk() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func errNoTerminal(act string) error {
	return usageError{errors.New("there is no terminal to ask on; pass --yes to " + act)}
}

// ask returns the refusal as an error, unless the answer is yes.
func (a *app) ask(ctx context.Context, question, refusal string) error {
	fmt.Fprintf(a.log.w, "%s [y/N] ", escape(question))
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case word := <-answer:
		if word != "y" && word != "yes" {
			return errors.New(refusal)
		}
		return nil
	}
}
