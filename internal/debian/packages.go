package debian

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// RunAptGet runs apt-get without prompts, and waits for the lock of an unattended upgrade.
// It ignores a cancellation, since dpkg that is killed halfway leaves a system that apt refuses to touch.
func (s System) RunAptGet(ctx context.Context, args ...string) (string, error) {
	flags := []string{"--quiet", "--yes", "--no-install-recommends", "--option=DPkg::Lock::Timeout=600"}
	return s.Output(context.WithoutCancel(ctx), "apt-get", slices.Concat(flags, args)...)
}

// QueryPackage returns a field, such as Version, of a package that dpkg knows.
func (s System) QueryPackage(ctx context.Context, name, field string) (string, error) {
	return s.Output(ctx, "dpkg-query", "--show", "--showformat=${"+field+"}", name)
}

// IsOlderVersion compares two package versions by dpkg's rules.
func (s System) IsOlderVersion(ctx context.Context, version, than string) bool {
	return s.Run(ctx, "dpkg", "--compare-versions", version, "lt", than) == nil
}

func (s System) listInstalledPackages(ctx context.Context) ([]string, error) {
	list, err := s.Output(ctx, "dpkg-query", "--show", "--showformat=${Package}=${db:Status-Status}\n")
	var names []string
	for entry := range strings.FieldsSeq(list) {
		if name, installed := strings.CutSuffix(entry, "=installed"); installed {
			names = append(names, name)
		}
	}
	return names, err
}

// ListMissingPackages returns those of the names that are not installed.
func (s System) ListMissingPackages(ctx context.Context, names []string) ([]string, error) {
	installed, err := s.listInstalledPackages(ctx)
	return subtract(names, installed), err
}

func subtract(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

// InstallPackages returns every package that it has added, dependencies included, even if it fails.
func (s System) InstallPackages(ctx context.Context, names []string) (added []string, err error) {
	before, err := s.listInstalledPackages(ctx)
	if err != nil {
		return nil, err
	}
	_, updateErr := s.RunAptGet(ctx, "update") // one broken source fails it, though another may have the packages
	_, installErr := s.RunAptGet(ctx, append([]string{"install"}, names...)...)
	after, err := s.listInstalledPackages(context.WithoutCancel(ctx))
	if installErr != nil {
		err = errors.Join(installErr, updateErr, err)
	}
	return subtract(after, before), err
}

// RemovePackages purges what InstallPackages added, except those that another package has since come to need.
func (s System) RemovePackages(ctx context.Context, added []string) error {
	installed, err := s.listInstalledPackages(ctx)
	if err != nil {
		return err
	}
	added = subtract(added, subtract(added, installed))
	if len(added) == 0 {
		return nil
	}
	if err := s.Run(ctx, "apt-mark", append([]string{"auto"}, added...)...); err != nil {
		return err
	}
	plan, err := s.RunAptGet(ctx, "--simulate", "-o", "APT::AutoRemove::SuggestsImportant=0",
		"-o", "APT::AutoRemove::RecommendsImportant=0", "autoremove")
	if err != nil {
		return err
	}
	var unneeded []string
	for line := range strings.Lines(plan) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "Remv" && slices.Contains(added, words[1]) {
			unneeded = append(unneeded, words[1])
		}
	}
	if len(unneeded) == 0 {
		return nil
	}
	_, err = s.RunAptGet(ctx, append([]string{"purge"}, unneeded...)...)
	return err
}
