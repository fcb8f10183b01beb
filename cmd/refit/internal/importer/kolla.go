package importer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"refit/cmd/refit/internal/vault"
	"refit/internal/secret"
	"refit/spec"
)

// What an import of Kolla writes anew each time. All else in the directory is the operator's.
const (
	kollaFolder = "kolla"
	factsFolder = "facts"
	groupsFile  = kollaFolder + "/inventory/groups.yml"
	kollaSpec   = "refit.d/kolla.yaml"
)

// KollaOptions say what cloud to import, and where to.
type KollaOptions struct {
	// KollaAnsible is a checkout, or the prefix of an install.
	KollaAnsible string
	Inventory    string
	// ConfigDir holds globals.yml, passwords.yml and config/.
	ConfigDir string
	Out       string
	// Site and DefaultSite name a new directory.
	Site, DefaultSite string
	// Identity is the key file. Secrets are encrypted to it, and to Recipients.
	Identity   string
	Recipients []string
	// VaultPasswords is called only if a file is under Ansible Vault.
	VaultPasswords vault.Passwords
	// PlainTemplates lets those of a Vault file be written in plain text.
	PlainTemplates bool
	// AnsibleArgs are added to those of genconfig.
	AnsibleArgs []string
	// Progress is told of each role that genconfig begins.
	Progress func(role string)
}

// Cloud is the result of importing one.
type Cloud struct {
	Site      string   `json:"site"`
	Out       string   `json:"directory"`
	Hosts     []string `json:"hosts"`
	Workloads []string `json:"workloads"`
	// Again is set if the directory held an earlier import.
	Again bool `json:"again"`
	// Files counts those of all hosts, and Identical those that refit renders to genconfig's bytes.
	Files     int        `json:"files"`
	Identical int        `json:"identical"`
	Kept      []KeptFile `json:"kept"`
	// PrivateFiles are the operator's files that were copied and seem to hold a secret in plain text.
	PrivateFiles []string `json:"private_files"`
	Notes        []Note   `json:"notes"`
}

// KeptFile is one that a host gets as genconfig made it, as refit cannot render it to the same bytes.
type KeptFile struct {
	Host     string `json:"host"`
	Workload string `json:"workload"`
	Path     string `json:"path"`
	Reason   string `json:"reason"`
}

// kollaImport is an import under way. It writes to the directory only as its last step.
type kollaImport struct {
	KollaOptions
	kolla installation
	key   *secret.Identity
	again bool
	// partial is set if genconfig was told to leave hosts or tasks out.
	partial bool
	// stage is where genconfig finds the operator's files, decrypted.
	stage string
	// movedOverrides is Kolla's folder of overrides, if the globals name it.
	movedOverrides string
	// own has the operator's files as the directory will hold them, and added names those that are new or changed.
	own   fileSet
	added []string
	// generated has what lies under kollaFolder and factsFolder.
	generated fileSet
	// inventory is its path in the directory.
	inventory      string
	passwords      passwords
	ansibleVersion json.RawMessage
	containers     []*kollaContainer
	volumes        map[string]resourceEntry
	notes          notes
}

// Kolla writes a directory for a cloud that Kolla-Ansible deployed, or brings an earlier one up to date.
// It changes nothing on the hosts, and writes nothing if it fails.
func Kolla(ctx context.Context, options KollaOptions) (*Cloud, error) {
	k := &kollaImport{KollaOptions: options, own: fileSet{}, generated: fileSet{}, volumes: map[string]resourceEntry{}}
	if err := k.prepare(); err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "refit-import-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if scratch, err = filepath.EvalSymlinks(scratch); err != nil {
		return nil, err
	}
	k.stage = filepath.Join(scratch, "etc")
	if err := k.readOwnFiles(); err != nil {
		return nil, err
	}
	if err := k.fillStage(); err != nil {
		return nil, err
	}
	// A second Ctrl-C kills refit, so the decrypted files do not wait for Ansible to end.
	defer context.AfterFunc(ctx, func() { _ = os.RemoveAll(scratch) })()
	if err := k.checkInventory(); err != nil {
		return nil, err
	}
	run, err := k.genconfig(ctx, scratch)
	if err != nil {
		return nil, err
	}
	if err := k.convert(run); err != nil {
		return nil, err
	}
	if err := k.prove(ctx); err != nil {
		return nil, err
	}
	if err := k.write(); err != nil {
		return nil, fmt.Errorf("nothing was written: %w", err)
	}
	return k.result(), nil
}

// prepare finds what can be found wrong before genconfig's minutes.
func (k *kollaImport) prepare() (err error) {
	if k.kolla, err = findInstallation(k.KollaAnsible); err != nil {
		return err
	}
	if k.ConfigDir, err = filepath.Abs(k.ConfigDir); err != nil {
		return err
	}
	if k.Identity == "" {
		return errors.New("the passwords are to be encrypted, which needs a key; make one with `refit secret keygen --out FILE`, and name it with --identity")
	}
	k.key = secret.Open(k.Identity)
	own, err := k.key.Recipient()
	if err != nil {
		return err
	}
	for _, recipient := range k.Recipients {
		if err := secret.CheckRecipient(recipient); err != nil {
			return fmt.Errorf("--recipient: %w", err)
		}
	}
	if k.again = exists(filepath.Join(k.Out, kollaSpec)); !k.again {
		k.Site = cmp.Or(k.Site, k.DefaultSite)
		k.Recipients = slices.Compact(slices.Sorted(slices.Values(append(k.Recipients, own))))
		return refuseTaken(k.Out, specFile, kollaFolder, factsFolder, globalsFile, globalsFolder, passwordsFile, overridesFolder, inventoryFolder, certificatesFolder)
	}
	site, err := spec.SiteName(os.DirFS(k.Out))
	if err != nil {
		return err
	}
	if k.Site != "" && k.Site != site {
		return fmt.Errorf("%s holds the site %s; leave out --site, or name another folder with --out", k.Out, site)
	}
	listed, err := spec.Recipients(os.DirFS(k.Out))
	if err != nil {
		return err
	}
	for _, recipient := range append(k.Recipients, own) {
		if !slices.Contains(listed, recipient) {
			return fmt.Errorf("%s is not among the recipients in %s; add it there and run `refit secret rekey`, or use one of their keys", recipient, k.Out)
		}
	}
	k.Site, k.Recipients = site, listed
	return nil
}

func (k *kollaImport) hosts() []string {
	hosts := map[string]bool{}
	for _, c := range k.containers {
		for host := range c.images {
			hosts[host] = true
		}
	}
	return sortedKeys(hosts)
}

func (k *kollaImport) result() *Cloud {
	cloud := &Cloud{Site: k.Site, Out: k.Out, Hosts: k.hosts(), Again: k.again, Kept: []KeptFile{}, PrivateFiles: []string{}}
	for _, c := range k.containers {
		cloud.Workloads = append(cloud.Workloads, c.name)
		for _, destination := range sortedKeys(c.files) {
			file := c.files[destination]
			for _, host := range sortedKeys(file.records) {
				switch cloud.Files++; {
				case file.keptFor != "":
					cloud.Kept = append(cloud.Kept, KeptFile{Host: host, Workload: c.name, Path: destination, Reason: file.keptFor})
				case bytes.Equal(file.records[host].Content, k.relative(file.records[host].Content)):
					cloud.Identical++
				default:
					k.notes.add(c.name, "%s differs only in that it quotes its sources by their paths in the directory", destination)
				}
			}
		}
	}
	slices.Sort(cloud.Workloads)
	cloud.Notes = append([]Note{}, k.notes...)
	for _, name := range slices.Sorted(slices.Values(k.added)) {
		if k.own[name].private() {
			cloud.PrivateFiles = append(cloud.PrivateFiles, name)
		}
	}
	return cloud
}
