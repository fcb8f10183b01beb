package fleet

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// dialNotes keeps why the last call failed. etcd's client reports a refused connection or
// certificate as no more than a deadline.
type dialNotes struct{ last atomic.Pointer[string] }

func (n *dialNotes) options() []grpc.DialOption {
	note := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		err := call(ctx, method, request, reply, conn, opts...)
		_, cause, _ := strings.Cut(status.Convert(err).Message(), "latest balancer error: ")
		n.last.Store(&cause)
		return err
	}
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = 200*time.Millisecond, requestTimeout
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(note),
		grpc.WithChainStreamInterceptor(endBrokenWatches),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: requestTimeout}),
	}
}

func (n *dialNotes) lastError() string {
	last := n.last.Load()
	if last == nil {
		return ""
	}
	_, cause, _ := strings.Cut(*last, "desc = ")
	return strings.TrimPrefix(strings.Trim(cause, `"`), "transport: ")
}

var errWatchBroke = errors.New("the connection broke")

// endBrokenWatches keeps etcd's client from resuming a watch. It would do so in silence, at a revision
// that a restored etcd has yet to reach or has used for something else.
func endBrokenWatches(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, opts...)
	if err != nil {
		return nil, err
	}
	return unresumed{stream}, nil
}

type unresumed struct{ grpc.ClientStream }

func (s unresumed) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	_, watch := message.(*etcdserverpb.WatchResponse)
	if code := status.Code(err); watch && (code == codes.Unavailable || code == codes.Internal) {
		return errWatchBroke
	}
	return err
}

// separateWatches gives each watch a stream of its own, which ends with it. A stream keeps the token
// that it was opened with, and etcd refuses new watches on it once that has expired.
type separateWatches struct {
	etcd.Watcher
	client *etcd.Client
}

func (w separateWatches) Watch(ctx context.Context, key string, opts ...etcd.OpOption) etcd.WatchChan {
	return etcd.NewWatcher(w.client).Watch(ctx, key, opts...)
}
