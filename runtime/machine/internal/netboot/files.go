package netboot

import (
	"fmt"
	"io"
	"os"

	"refit/spec"
)

// bootFiles stay open for a boot, so that they remain a pair if a package replaces them.
type bootFiles struct {
	kernel, initrd Part
	open           []*os.File
}

func openBootFiles(config spec.Netboot) (*bootFiles, error) {
	var files bootFiles
	var err error
	if files.kernel, err = files.add(config.Kernel); err != nil {
		return nil, fmt.Errorf("netboot.kernel: %w; give the path of a Linux kernel on this host, such as a copy of /boot/vmlinuz-VERSION", err)
	}
	if files.initrd, err = files.add(config.Initrd); err != nil {
		files.close()
		return nil, fmt.Errorf("netboot.initrd: %w; give the path of that kernel's initrd on this host", err)
	}
	return &files, nil
}

func (f *bootFiles) add(path string) (Part, error) {
	// Opening a pipe would block.
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() == 0) {
		return nil, fmt.Errorf("%s is empty, or is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	f.open = append(f.open, file)
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// packedKernel reports whether the kernel has the header by which UEFI starts it, or that for a BIOS.
func (f *bootFiles) packedKernel() bool {
	has := func(offset int64, magic string) bool {
		found := make([]byte, len(magic))
		_, _ = f.kernel.ReadAt(found, offset) // a short read leaves zeros
		return string(found) == magic
	}
	return has(0, "MZ") || has(0x202, "HdrS")
}

func (f *bootFiles) close() {
	for _, file := range f.open {
		file.Close()
	}
}
