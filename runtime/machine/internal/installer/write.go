package installer

import (
	"bytes"
	"fmt"
	"io"
	"iter"
)

// syncInterval bounds what waits in the page cache. So progress is the disk's own, and no sync takes long.
const syncInterval = 64 * mib

// device is a disk that is open for writing.
type device interface {
	io.ReaderAt
	io.WriterAt
	io.Seeker
	io.Closer
	Sync() error
	// DropCache makes the next reads come from the disk itself.
	DropCache() error
}

// writer has the only calls that write to a disk.
type writer struct {
	device device
	disk   disk
	// touched is set before the first write.
	touched bool
}

// readHead returns the disk's first MiB, once it is sure that the device has the size that the plan will rest on.
func (w *writer) readHead() ([]byte, error) {
	size, err := w.device.Seek(0, io.SeekEnd)
	if err == nil && size != w.disk.Size {
		err = fmt.Errorf("its device has %d bytes, and not %d", size, w.disk.Size)
	}
	head := make([]byte, headSize)
	if err == nil {
		_, err = w.device.ReadAt(head, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnusableDisk, w.disk, err)
	}
	return head, nil
}

// install erases the disk and writes the image and the seed. Each step is on the disk before the next begins.
// The old table goes first and the new one comes last, so a cut leaves no table or a whole install.
func (w *writer) install(plan layout, image *imageStream, sha256 string, seed []byte, wrote func(total int64)) error {
	for _, end := range []extent{{0, mib}, {w.disk.Size - mib, mib}} {
		if err := w.replace(end, nil); err != nil {
			return err
		}
	}
	if err := w.stream(image, wrote); err != nil {
		return err
	}
	if err := image.verify(sha256); err != nil {
		return err
	}
	for _, step := range []struct {
		at   extent
		data []byte
	}{
		{extent{0, headSize}, plan.head},
		{plan.seed, seed},
		{extent{w.disk.Size - int64(len(plan.backup)), int64(len(plan.backup))}, plan.backup},
		{extent{0, int64(len(plan.primary))}, plan.primary},
	} {
		if err := w.replace(step.at, step.data); err != nil {
			return err
		}
	}
	return nil
}

// stream writes the image from headSize on.
func (w *writer) stream(image *imageStream, wrote func(total int64)) error {
	buffer := make([]byte, mib)
	for at := int64(headSize); at < image.imageSize; {
		chunk := buffer[:min(mib, image.imageSize-at)]
		if _, err := io.ReadFull(image, chunk); err != nil {
			return unreadable(err)
		}
		if err := w.write(chunk, at); err != nil {
			return err
		}
		if at += int64(len(chunk)); at%syncInterval == 0 || at == image.imageSize {
			if err := w.device.Sync(); err != nil {
				return w.failed(err)
			}
		}
		wrote(at)
	}
	return nil
}

// replace fills an extent with data and then zeros, syncs it, and reads it back from the disk.
func (w *writer) replace(e extent, data []byte) error {
	if int64(len(data)) > e.size {
		return fmt.Errorf("%w: %d bytes do not fit into a partition of %d on %s", ErrDiskTooSmall, len(data), e.size, w.disk)
	}
	for at, chunk := range padded(e, data) {
		if err := w.write(chunk, at); err != nil {
			return err
		}
	}
	if err := w.device.Sync(); err != nil {
		return w.failed(err)
	}
	if err := w.device.DropCache(); err != nil {
		return w.failed(err)
	}
	got := make([]byte, min(mib, e.size))
	for at, want := range padded(e, data) {
		if _, err := w.device.ReadAt(got[:len(want)], at); err != nil {
			return w.failed(err)
		}
		if !bytes.Equal(got[:len(want)], want) {
			return w.failed(fmt.Errorf("it does not give back what was written at byte %d", at))
		}
	}
	return nil
}

// padded yields data and then zeros up to the extent's end, in chunks of at most a MiB, each with its place on the disk.
func padded(e extent, data []byte) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		zeros := make([]byte, min(mib, e.size))
		for offset := int64(0); offset < e.size; {
			chunk := zeros
			if offset < int64(len(data)) {
				chunk = data[offset:]
			}
			chunk = chunk[:min(int64(len(chunk)), mib, e.size-offset)]
			if !yield(e.start+offset, chunk) {
				return
			}
			offset += int64(len(chunk))
		}
	}
}

func (w *writer) write(data []byte, at int64) error {
	w.touched = true
	if _, err := w.device.WriteAt(data, at); err != nil {
		return w.failed(err)
	}
	return nil
}

func (w *writer) failed(err error) error {
	return fmt.Errorf("%w on %s: %w", ErrWriteFailed, w.disk, err)
}
