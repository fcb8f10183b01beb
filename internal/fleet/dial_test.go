package fleet

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// tokenServer takes a watch as etcd does: only while the token that its stream was opened with is good.
type tokenServer struct {
	pb.UnimplementedAuthServer
	token atomic.Int64
}

func (s *tokenServer) Authenticate(context.Context, *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	return &pb.AuthenticateResponse{Token: fmt.Sprint(s.token.Load())}, nil
}

func (s *tokenServer) Watch(stream pb.Watch_WatchServer) error {
	token := metadata.ValueFromIncomingContext(stream.Context(), rpctypes.TokenFieldNameGRPC)[0]
	for id := int64(0); ; id++ {
		if _, err := stream.Recv(); err != nil {
			return err
		} else if token != fmt.Sprint(s.token.Load()) {
			return rpctypes.ErrGRPCPermissionDenied
		} else if err := stream.Send(&pb.WatchResponse{Header: &pb.ResponseHeader{}, WatchId: id, Created: true}); err != nil {
			return err
		}
	}
}

func TestAWatchBeginsAfterTheTokenOfAnEarlierOneHasExpired(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, tokens := grpc.NewServer(), &tokenServer{}
	pb.RegisterAuthServer(server, tokens)
	pb.RegisterWatchServer(server, tokens)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	f, err := Connect(t.Context(), Options{Endpoints: []string{listener.Addr().String()}, User: "ann", Password: "word", Site: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for range 2 {
		if response := <-f.watch(t.Context(), headKey, 0, etcd.WithCreatedNotify()); !response.Created {
			t.Fatalf("the watch is refused: %v", response.Err())
		}
		tokens.token.Add(1)
	}
}
