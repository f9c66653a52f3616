package payload

import (
	"errors"
	"fmt"
	"time"

	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// These are Salt's own extension types.
const (
	timeType     = 78
	constantType = 79
)

// extension reads a value of an extension type. Salt takes one that it does not know for bytes.
func (d *decoder) extension(depth int) (python.Value, error) {
	extensionType, length, err := d.library.DecodeExtHeader()
	if err != nil || !d.canHold(length) {
		return python.Value{}, ErrShort
	}
	content := d.unread.Next(length)
	switch extensionType {
	case timeType:
		t, err := time.Parse("20060102T15:04:05.999999", string(content))
		if err != nil {
			return python.Value{}, errors.New("it contains an invalid time")
		}
		return python.NewTime(t), nil
	case constantType:
		return d.constant(content, depth)
	}
	return python.Value{Kind: python.Bytes, Text: string(content)}, nil
}

// constant reads one of Salt's named constants, whose content is a document of its own.
func (d *decoder) constant(content []byte, depth int) (python.Value, error) {
	if depth >= limit.Nesting {
		return python.Value{}, limit.TooDeep("its values")
	}
	inner := newDecoder(content)
	pair, err := inner.value(nil, depth+1)
	d.hasBadText = d.hasBadText || inner.hasBadText
	if err != nil {
		return python.Value{}, err
	}
	if pair.Kind != python.List || len(pair.Items) != 2 {
		return python.Value{}, errors.New("it contains a constant that is not a name and a value")
	}
	name, value := pair.Items[0], pair.Items[1]
	if value.IsTrue() {
		return python.Value{Kind: python.Object, Text: fmt.Sprintf("<Constant.%s value=%s>", name, value)}, nil
	}
	return python.Value{Kind: python.Object, Text: fmt.Sprintf("<Constant.%s>", name)}, nil
}
