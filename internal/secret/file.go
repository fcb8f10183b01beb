package secret

import (
	"bytes"
	"errors"
	"io"

	"filippo.io/age"
	"filippo.io/age/armor"
)

// MaxFileSize bounds the plain text of a whole file, every word of which has to be masked.
const MaxFileSize = 4 << 20

const binaryHeader = "age-encryption.org/v1\n"

var (
	errDamagedFile = errors.New("this age file is damaged; restore it, or make it again with `refit secret encrypt --whole`")
	// ErrTooLarge is for a file beyond MaxFileSize.
	ErrTooLarge = errors.New("a secret file can hold up to 4 MiB; put this one in a volume")
)

// IsFile reports whether data starts as a file of age does, in its binary or its text form.
func IsFile(data []byte) bool {
	return bytes.HasPrefix(data, []byte(binaryHeader)) || armored(data) != nil
}

// armored returns the text form from its first line on, or nil.
func armored(data []byte) []byte {
	if data = bytes.TrimLeft(data, "\uFEFF \t\r\n"); bytes.HasPrefix(data, []byte(armor.Header)) {
		return data
	}
	return nil
}

// EncryptFile returns age's text form, which survives a checkout that changes line ends.
func EncryptFile(plain []byte, recipients []string) ([]byte, error) {
	if len(plain) > MaxFileSize {
		return nil, ErrTooLarge
	}
	data, err := encrypt(plain, recipients)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	writer := armor.NewWriter(&text)
	_, err = writer.Write(data)
	err = errors.Join(err, writer.Close())
	return text.Bytes(), err
}

// CheckFile finds, without a key, most ways in which a file can have been damaged.
func CheckFile(data []byte) error {
	_, err := decodeFile(data)
	return err
}

func decodeFile(data []byte) (binary []byte, err error) {
	if text := armored(data); text != nil {
		data, err = io.ReadAll(armor.NewReader(bytes.NewReader(text)))
	}
	if err == nil {
		_, err = age.ExtractHeader(bytes.NewReader(data))
	}
	if err != nil {
		return nil, errDamagedFile
	}
	return data, nil
}

// DecryptFile takes either form.
func (id *Identity) DecryptFile(data []byte) ([]byte, error) {
	data, err := decodeFile(data)
	if err != nil {
		return nil, err
	}
	return id.decrypt(data, errDamagedFile)
}
