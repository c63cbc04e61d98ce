package stream_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
)

// A subscriber that prints the first three shifted traces at $NATS_URL.
func Example() {
	conn, err := nats.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		log.Fatal(err)
	}
	consumer, err := js.OrderedConsumer(context.Background(), "ENTRY", jetstream.OrderedConsumerConfig{})
	if err != nil {
		log.Fatal(err)
	}
	messages, err := consumer.Messages()
	if err != nil {
		log.Fatal(err)
	}
	defer messages.Stop()
	for range 3 {
		message, err := messages.Next()
		if err != nil {
			log.Fatal(err)
		}
		t, err := stream.Decode(message.Headers(), message.Data())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(t.Label, len(t.Cells))
	}
}

// A durable subscriber, of which each run prints the traces that have arrived since the last.
func ExampleReader_Finish() {
	ctx := context.Background()
	address, err := stream.ParseURL(os.Getenv("NATS_URL") + "/ENTRY")
	if err != nil {
		log.Fatal(err)
	}
	reader, err := stream.NewReader(ctx, address, stream.ReadOptions{Durable: "printer"})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	for t, err := range trace.All(reader) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(t.Label, len(t.Cells))
	}
	if err := reader.Finish(ctx, nil); err != nil {
		log.Fatal(err)
	}
}
