package facts

import (
	"errors"
	"io/fs"
)

func (Facts) addNetwork(fs.FS) error {
	return errors.New("refit gathers facts only on Linux; run this on the host")
}
