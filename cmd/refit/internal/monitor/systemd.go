package monitor

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"refit/agent"
	"refit/internal/wait"
)

// UnderSystemd reports whether a service manager waits to hear from this process.
func UnderSystemd() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// Notify tells systemd when the agent has started and when the context has ended. In between, it
// feeds the watchdog for as long as the loop answers.
func Notify(ctx context.Context, monitor *agent.Monitor, warn func(error)) {
	send := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			warn(err)
		}
	}
	select {
	case <-ctx.Done():
		return
	case <-monitor.Started():
		send(daemon.SdNotifyReady)
	}
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		warn(err)
	}
	for limit > 0 && wait.Sleep(ctx, limit/3) {
		if alive(ctx, monitor, limit) {
			send(daemon.SdNotifyWatchdog)
		}
	}
	<-ctx.Done()
	send(daemon.SdNotifyStopping) // which also ends the watchdog, so that a switch under way can finish
}

func alive(ctx context.Context, monitor *agent.Monitor, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := monitor.Alive(ctx)
	return err == nil || errors.Is(err, agent.ErrAwaitingFleet)
}
