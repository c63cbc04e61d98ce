package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cellshift/cellshift/cmd/internal/cli"
)

// An undeclared input would be missing from the provenance, and an undeclared secret would be in it.
func TestEveryPathAndSecretIsDeclared(t *testing.T) {
	isPath := regexp.MustCompile(`^(IN2?|SET|LIST|FILE|DIR|PATH|TREE)$`).MatchString
	isSecret := regexp.MustCompile(`identity|token|password|secret|cookie|creds|key-file|nats-user|control|socks|-flag$`).MatchString
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if words := strings.Fields(cmd.Use); len(words) > 1 && words[1][0] != '-' && !cmd.Hidden && cli.GetArgRole(cmd, 0) == "" {
			t.Errorf("%s doesn't call cli.DeclareArgs", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			placeholder, _ := pflag.UnquoteUsage(flag)
			role := cli.GetFlagRole(flag)
			if role == "" && (isPath(placeholder) || isSecret(flag.Name) || flag.Name == "force" || flag.Name == "json") {
				t.Errorf("%s doesn't call cli.DeclareFlags for --%s", cmd.CommandPath(), flag.Name)
			}
		})
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(rootCommand())
}
