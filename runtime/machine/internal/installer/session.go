package installer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"
)

// progressInterval is the least time between two lines on how much has been written.
const progressInterval = 5 * time.Second

var errClosed = errors.New("this boot is over")

// Session is the host's end of one boot. It serves all below refit.url, with that prefix stripped.
type Session struct {
	job       job
	install   uuid.UUID
	seed      []byte
	image     *io.SectionReader
	imageFile *os.File
	table     imageTable
	hooks     Hooks

	ended chan struct{}

	mu sync.Mutex
	// boot names the one boot that is served.
	boot string
	// ordered is set once the order to write has been given.
	ordered, waiting bool
	texts            int
	writtenMiB       int64
	// These are the times of the last request, the last sign of progress, and the last line on it.
	heard, advanced, shown time.Time
	result                 Result
	err                    error
}

// NewSession checks the order, with its image's table and its seed's size. Call it before anything is powered off.
func NewSession(order Order, hooks Hooks) (*Session, error) {
	s := &Session{
		job:   job{Action: order.Action, UUID: order.UUID, MAC: order.MAC},
		hooks: hooks, ended: make(chan struct{}), result: Result{Untouched: true},
	}
	if order.Action == List {
		return s, nil
	}
	if len(order.Seed) == 0 || len(order.Seed) > MaxSeedSize {
		return nil, fmt.Errorf("the seed has %d bytes, and must have between 1 byte and %s", len(order.Seed), byteSize(MaxSeedSize))
	}
	s.seed, s.job.SeedSHA256 = order.Seed, digestOf(order.Seed)
	s.job.Serial, s.job.Install = order.Serial, order.Install
	s.job.ImageSize, s.job.ImageSHA256, s.job.Gzip = order.Image.Size, order.Image.SHA256, order.Image.Gzip
	var err error
	if s.install, err = s.job.validate(); err != nil {
		return nil, err
	}
	if order.Action == WriteImage {
		if err := s.openImage(order.Image); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// openImage keeps the file open, so that another one put at its path is not served.
func (s *Session) openImage(image Image) (err error) {
	if s.imageFile, err = os.Open(image.Path); err != nil {
		return err
	}
	size, err := s.imageFile.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if !image.Gzip && size != image.Size {
		return fmt.Errorf("%w: it has %d bytes, and had %d when it was verified", ErrBadImage, size, image.Size)
	}
	s.image = io.NewSectionReader(s.imageFile, 0, size)
	stream, err := openImage(s.image, image.Gzip, image.Size)
	if err != nil {
		return err
	}
	s.table = stream.imageTable
	return nil
}

// Wait returns when the order is done or has failed, or ctx ends, and closes the session.
// The deadline for the first report is the caller's. From then on, Wait keeps its own.
func (s *Session) Wait(ctx context.Context) (Result, error) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-s.ended:
		case <-ctx.Done():
		case <-tick.C:
		}
		s.mu.Lock()
		if err := cmp.Or(context.Cause(ctx), s.overdue()); err != nil {
			s.end(err)
		}
		over, result, err := s.over(), s.result, s.err
		s.mu.Unlock()
		if over {
			return result, err
		}
	}
}

// Close ends the session, which then gives no order and serves nothing. It may be called at any time, and again.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(errClosed)
}

// ServeHTTP implements http.Handler.
func (s *Session) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.Method + " " + r.URL.Path {
	case "POST " + pathProgress:
		receive(s, w, r, s.onProgress)
	case "POST " + pathInventory:
		receive(s, w, r, s.onInventory)
	case "POST " + pathDone:
		receive(s, w, r, s.onDone)
	case "GET " + pathSeed:
		s.serve(w, r, io.NewSectionReader(bytes.NewReader(s.seed), 0, int64(len(s.seed))))
	case "GET " + pathImage:
		s.serve(w, r, s.image)
	default:
		http.NotFound(w, r)
	}
}

// serve sends a file, but only to the boot that got the order.
func (s *Session) serve(w http.ResponseWriter, r *http.Request, file *io.SectionReader) {
	s.mu.Lock()
	allowed := s.ordered && !s.over() && r.Header.Get(bootHeader) == s.boot
	s.mu.Unlock()
	if !allowed || file == nil {
		http.Error(w, "there is no order for that", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(file, 0, file.Size()))
}

// receive decodes a message and hands it on, with the lock held.
func receive[M any](s *Session, w http.ResponseWriter, r *http.Request, handle func(M) (job, error)) {
	var message M
	boot := r.Header.Get(bootHeader)
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMessageSize)).Decode(&message); err != nil || boot == "" {
		http.Error(w, "that is no report", http.StatusBadRequest)
		return
	}
	reply, err := func() (job, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err := s.admit(boot); err != nil {
			return job{}, err
		}
		return handle(message)
	}()
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	_ = json.NewEncoder(w).Encode(reply) // the installer asks again if this is lost
}

// The methods below need the lock.

func (s *Session) over() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// end records the first end, and ignores later ones.
func (s *Session) end(err error) {
	if s.over() {
		return
	}
	s.err = err
	close(s.ended)
	if s.imageFile != nil {
		s.imageFile.Close()
	}
}

func (s *Session) overdue() error {
	switch {
	case s.boot == "":
		return nil
	case time.Since(s.heard) >= silenceLimit:
		return fmt.Errorf("%w: it has sent nothing for %s", ErrSilent, silenceLimit)
	case time.Since(s.advanced) < stallLimit:
		return nil
	case s.ordered:
		return fmt.Errorf("%w: the installer answers, but has written nothing for %s", ErrWriteFailed, stallLimit)
	}
	return fmt.Errorf("%w: it answers, but has not found the disks in %s", ErrFailed, stallLimit)
}

func (s *Session) admit(boot string) error {
	switch {
	case s.over():
		return errClosed
	case s.boot == "":
		s.boot, s.advanced = boot, time.Now()
	case s.boot != boot:
		s.end(fmt.Errorf("%w: it has started a second time, so the server may have been reset", ErrFailed))
		return s.err
	}
	s.heard = time.Now()
	return nil
}

func (s *Session) report(format string, args ...any) {
	if s.hooks.Report != nil {
		s.hooks.Report(printable(fmt.Sprintf(format, args...), maxTextLength))
	}
}

func (s *Session) onProgress(p progress) (job, error) {
	if p.Text != "" && s.texts < maxTexts {
		s.texts++
		s.advanced = time.Now()
		s.report("%s", p.Text)
	}
	if written := min(p.Written, s.job.ImageSize); s.ordered && written/mib > s.writtenMiB {
		s.writtenMiB, s.advanced = written/mib, time.Now()
		if time.Since(s.shown) >= progressInterval {
			s.shown = time.Now()
			s.report("wrote %s of %s", byteSize(written), byteSize(s.job.ImageSize))
		}
	}
	return job{}, nil
}

func (s *Session) onInventory(found inventory) (job, error) {
	if s.ordered {
		return s.job, nil // the same boot asks again, as the answer was lost
	}
	j, err := s.decide(found)
	if err != nil || j.Action == List {
		s.end(err)
	}
	return j, err
}

// decide is the only place that gives the order to write.
func (s *Session) decide(found inventory) (job, error) {
	if len(found.Disks) > maxDevices || len(found.MACs) > maxDevices {
		return job{}, fmt.Errorf("%w: it reports more than %d disks or ports", ErrFailed, maxDevices)
	}
	found = found.cleaned()
	s.result.Inventory = found.exported()
	if s.job.Action == List {
		if s.job.UUID != "" {
			if err := checkUUID(s.job.UUID, found); err != nil {
				return job{}, err
			}
		}
		if s.job.MAC != "" {
			return s.job, checkMAC(s.job.MAC, found)
		}
		return s.job, nil
	}

	target, err := chooseDisk(s.job, found)
	if errors.Is(err, ErrNoSuchDisk) && !found.Final {
		if !s.waiting {
			s.report("waiting for a disk with the serial %q", s.job.Serial)
		}
		s.waiting = true
		return job{Action: lookAgain}, nil
	}
	if err == nil && s.job.Action == WriteImage {
		_, err = planInstall(s.table, target, s.install)
	}
	if err != nil {
		return job{}, err
	}
	var others []disk
	for _, d := range found.Disks {
		if d.HasSeed && d != target {
			others = append(others, d)
		}
	}
	if len(others) > 0 {
		s.report("warning: cloud-init may take a filesystem labelled cidata on another disk for its seed: %s", listDisks(others))
	}
	if s.hooks.BeforeWrite != nil {
		if err := s.hooks.BeforeWrite(); err != nil {
			s.end(err)
			return job{}, errClosed // the cause is the host's own business
		}
	}
	s.ordered, s.result.Untouched = true, false
	s.heard, s.advanced = time.Now(), time.Now()
	return s.job, nil
}

func (s *Session) onDone(o outcome) (job, error) {
	err := o.err()
	if s.ordered {
		s.result.Untouched, s.result.ImageKept = err != nil && !o.Touched, o.ImageKept
	} else if err == nil {
		err = fmt.Errorf("%w: it says that it is done, but had no order", ErrFailed)
	}
	s.end(err)
	return job{}, nil
}
