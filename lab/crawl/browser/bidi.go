package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// maxMessage leaves room for an event that names a long data: URL.
const maxMessage = 64 << 20

// A bidi is a WebDriver BiDi connection.
type bidi struct {
	socket *websocket.Conn
	ended  chan struct{}

	mu      sync.Mutex
	sent    int
	waiting map[int]chan bidiMessage
}

// A bidiMessage is a reply, a refusal or an event.
type bidiMessage struct {
	ID             int
	Result         json.RawMessage
	Error, Message string
	Method         string
	Params         struct {
		Context, URL, Navigation, ErrorText string
		RedirectCount                       int
		Request                             struct{ Request string } // its id
	}
}

func newBidi(socket *websocket.Conn) *bidi {
	socket.SetReadLimit(maxMessage)
	return &bidi{socket: socket, ended: make(chan struct{}), waiting: map[int]chan bidiMessage{}}
}

// dispatch hands out the replies and the events until the connection ends.
func (b *bidi) dispatch(handle func(event bidiMessage)) {
	defer close(b.ended)
	for {
		var message bidiMessage
		if wsjson.Read(context.Background(), b.socket, &message) != nil {
			return
		}
		if message.Method != "" {
			handle(message)
			continue
		}
		b.mu.Lock()
		if reply, ok := b.waiting[message.ID]; ok {
			reply <- message
			delete(b.waiting, message.ID)
		}
		b.mu.Unlock()
	}
}

// call runs a command and, unless result is nil, decodes its reply.
func (b *bidi) call(ctx context.Context, method string, args params, result any) error {
	replies := make(chan bidiMessage, 1)
	b.mu.Lock()
	b.sent++
	id := b.sent
	b.waiting[id] = replies
	b.mu.Unlock()

	// The library closes the connection if a write's context ends.
	if wsjson.Write(context.WithoutCancel(ctx), b.socket, params{"id": id, "method": method, "params": args}) != nil {
		return ErrCrashed
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-b.ended:
		return ErrCrashed
	case reply := <-replies:
		if reply.Error != "" {
			return fmt.Errorf("%s: %s: %.300s", method, reply.Error, reply.Message)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(reply.Result, result)
	}
}
