package research

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/sink/stream"
)

func natsAuthFlags(cmd *cobra.Command, auth *stream.Auth) {
	flags := cmd.Flags()
	flags.StringVar(&auth.CredsFile, "nats-creds-file", "", "log in to NATS with this .creds `FILE`")
	flags.StringVar(&auth.NKeyFile, "nats-nkey-file", "", "log in to NATS with the NKey seed in `FILE`")
	flags.StringVar(&auth.TokenFile, "nats-token-file", "", "log in to NATS with the token in `FILE`")
	flags.StringVar(&auth.User, "nats-user", "", "log in to NATS as `NAME`")
	flags.StringVar(&auth.PasswordFile, "nats-password-file", "", "read that user's password from `FILE`")
	flags.StringVar(&auth.CAFile, "nats-ca-file", "", "trust the NATS server by the CA in `FILE`")
	flags.StringVar(&auth.CertFile, "nats-cert-file", "", "show NATS the certificate in `FILE`")
	flags.StringVar(&auth.KeyFile, "nats-key-file", "", "read that certificate's key from `FILE`")
	flags.BoolVar(&auth.TLSFirst, "nats-tls-first", false, "start TLS before the NATS server's greeting, for one with handshake_first")
	flags.StringVar(&auth.Domain, "nats-domain", "", "use the streams of the JetStream domain `NAME`, such as a leaf node's hub")
	flags.StringVar(&auth.InboxPrefix, "nats-inbox-prefix", "", "receive NATS replies under `PREFIX` instead of _INBOX")
	cli.DeclareFlags(cmd, cli.Secret,
		"nats-creds-file", "nats-nkey-file", "nats-token-file", "nats-user", "nats-password-file", "nats-key-file")
	cli.DeclareFlags(cmd, cli.File, "nats-ca-file", "nats-cert-file")
}

// beforeRun adds a step between the parsing of the flags and the command.
func beforeRun(cmd *cobra.Command, step func(args []string) error) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(cmd, args); err != nil {
				return err
			}
		}
		return step(args)
	}
}

// streamFlags adds the flags for an input that is a stream.
func streamFlags(cmd *cobra.Command, opt *pipeline.StreamOptions) {
	cmd.Flags().BoolVar(&opt.Follow, "follow", false, "keep reading a nats:// IN until Ctrl-C, then finish as at its end")
	deliver := cmd.Flags().String("deliver", "all", "start a nats:// IN at its first message (`POLICY` all), or at its present end (new)")
	natsAuthFlags(cmd, &opt.Auth)
	beforeRun(cmd, func(args []string) error {
		for _, arg := range args {
			if _, err := stream.ParseURL(arg); pipeline.IsStream(arg) && err != nil {
				return err
			}
		}
		opt.DeliverNew = strings.EqualFold(*deliver, "new")
		switch {
		case !opt.DeliverNew && !strings.EqualFold(*deliver, "all"):
			return cli.Usagef("unknown --deliver %q; expected all or new", *deliver)
		case opt.Follow && !pipeline.IsStream(args[0]):
			return cli.Usagef("--follow needs an IN such as nats://127.0.0.1:4222/ENTRY")
		case opt.DeliverNew && !pipeline.IsStream(args[0]):
			return cli.Usagef("--deliver new needs an IN such as nats://127.0.0.1:4222/ENTRY")
		}
		opt.Context, opt.Status = cmd.Context(), newOutageReporter(cmd.Name())
		if opt.Follow {
			cmd.SetContext(secondInterrupt(opt.Context))
		}
		if err := opt.Auth.Check(); err != nil {
			return cli.Usagef("%w", err)
		}
		return nil
	})
}

// workerFlags adds the flags of a command that may also write to a stream.
func workerFlags(cmd *cobra.Command, read, write *pipeline.StreamOptions) {
	cmd.Flags().StringVar(&read.Durable, "durable", "", "share a nats:// IN among the workers called `NAME`, and resume where they stopped")
	cmd.Flags().IntVar(&read.Capacity.Replicas, "nats-replicas", 1, "keep `N` copies of a nats:// OUT that has to be created")
	maxBytes := cmd.Flags().String("nats-max-bytes", "0", "limit a nats:// OUT that has to be created to this `SIZE`, such as 10GiB")
	beforeRun(cmd, func(args []string) error {
		var size config.Size
		if err := size.UnmarshalText([]byte(*maxBytes)); err != nil {
			return cli.Usagef("--nats-max-bytes: %w", err)
		}
		read.Capacity.MaxBytes = int64(size)
		*write = *read
		write.Context = cmd.Context()
		in, _ := stream.ParseURL(args[0])
		out, _ := stream.ParseURL(args[1])
		switch {
		case read.Capacity.Replicas < 1 || read.Capacity.Replicas > stream.MaxReplicas:
			return cli.Usagef("--nats-replicas must be from 1 to %d", stream.MaxReplicas)
		case in.Stream != "" && in.Stream == out.Stream && slices.Equal(in.Servers, out.Servers):
			return cli.Usagef("IN and OUT are the same stream")
		case !cmd.Flags().Changed("durable"):
			return nil
		case !pipeline.IsStream(args[0]):
			return cli.Usagef("--durable needs an IN such as nats://127.0.0.1:4222/EXIT")
		}
		return stream.CheckName(read.Durable)
	})
}

// signalEcho is how long after a signal another counts as the same one. timeout(1)
// and some shells signal a process and then its group.
const signalEcho = 500 * time.Millisecond

// secondInterrupt returns a context that outlasts first, until one more signal.
func secondInterrupt(first context.Context) context.Context {
	second, cancel := context.WithCancel(context.WithoutCancel(first))
	context.AfterFunc(first, func() {
		time.Sleep(signalEcho)
		again, stop := cli.NotifyContext(second, os.Interrupt)
		defer stop()
		<-again.Done()
		cancel()
	})
	return second
}

// newOutageReporter returns a function that prints when a command starts and stops waiting for NATS.
func newOutageReporter(name string) func(error) {
	var mu sync.Mutex
	var printed []string
	return func(failure error) {
		mu.Lock()
		defer mu.Unlock()
		if failure == nil && printed != nil {
			printed = nil
			fmt.Fprintf(os.Stderr, "%s: NATS is ready\n", name)
		} else if failure != nil && len(printed) < 3 && !slices.Contains(printed, failure.Error()) {
			printed = append(printed, failure.Error())
			fmt.Fprintf(os.Stderr, "%s: waiting for NATS: %s\n", name, strings.TrimPrefix(failure.Error(), "nats: "))
		}
	}
}
