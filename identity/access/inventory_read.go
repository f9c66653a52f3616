package access

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/salt/miniondata"
	"github.com/nodetrust/nodetrust/internal/text"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// ReadInventory reads an export, bare or inside the report that --json prints, in any encoding with a byte order
// mark. It never holds the stream whole. Its errors start with name, and are invalid input unless r has failed.
func ReadInventory(name string, r io.Reader) (*Inventory, error) {
	source := &boundedJSON{source: text.NewReader(r)}
	reader := exportReader{source, json.NewDecoder(source)}
	reader.decoder.UseNumber()
	inventory, err := reader.inventory(name)
	if err == nil {
		return inventory, nil
	} else if source.failure != nil {
		return nil, fmt.Errorf("reading %s: %w", name, source.failure)
	}
	// The decoder's own messages can quote the content, which may be a pillar.
	if errors.As(err, new(*json.SyntaxError)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("it is not JSON, or is cut short (after byte %d)", reader.decoder.InputOffset())
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s has the wrong type", cmp.Or(wrong.Field, "the whole document"))
	}
	return nil, finding.Invalidf(`%s cannot be used as the output of "nodetrust access export": %w`, name, err)
}

// exportReader reads an export one minion at a time.
type exportReader struct {
	source  *boundedJSON
	decoder *json.Decoder
}

// object is an export, or the report around one.
type object struct {
	// rest is the JSON of all its members but minions and result.
	rest    []byte
	minions *miniondata.Store
	result  *object
	// mistyped is a value of the wrong type. It counts only once the version is known, since a later one may differ.
	mistyped error
}

func (r exportReader) inventory(name string) (*Inventory, error) {
	export, err := r.object(true)
	if err != nil {
		return nil, err
	}
	if _, err := r.decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, cmp.Or[error](err, &json.SyntaxError{})
	}
	var outer struct {
		header
		Error *struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	if export == nil {
		return nil, &json.UnmarshalTypeError{}
	} else if err := json.Unmarshal(export.rest, &outer); err != nil {
		return nil, err
	}
	if outer.Format == "" && export.result != nil {
		if export = export.result; json.Unmarshal(export.rest, &outer.header) != nil {
			outer.header = header{}
		}
	}
	switch {
	case outer.Format != inventoryFormat && outer.Error != nil:
		return nil, fmt.Errorf("the command that wrote it failed: %s", outer.Error.Message)
	case outer.Format != inventoryFormat || outer.FormatVersion < 1:
		return nil, fmt.Errorf("it does not have the format %s with a version", inventoryFormat)
	case outer.FormatVersion > inventoryVersion:
		return nil, fmt.Errorf("it is version %d of the format, and this nodetrust reads up to version %d. "+
			"Upgrade nodetrust on this machine", outer.FormatVersion, inventoryVersion)
	}
	d := document{MinionDataCache: true}
	if err := cmp.Or(json.Unmarshal(export.rest, &d), export.mistyped); err != nil {
		return nil, err
	}
	return newInventory(name, d, export.minions)
}

// object reads the next value, and returns nil if that is not an object.
func (r exportReader) object(mayHaveResult bool) (*object, error) {
	if isObject, err := r.enter('{'); !isObject {
		return nil, err
	}
	o, rest := &object{}, map[string]json.RawMessage{}
	for r.decoder.More() {
		token, err := r.decoder.Token()
		switch key, _ := token.(string); {
		case err != nil:
		case key == "minions":
			err = r.minions(o)
		case key == "result" && mayHaveResult:
			o.result, err = r.object(false)
		default:
			var value json.RawMessage
			err = r.decoder.Decode(&value)
			rest[key] = value
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := r.decoder.Token()
	o.rest, _ = json.Marshal(rest) // each of its values has just been decoded
	return o, err
}

func (r exportReader) minions(o *object) error {
	if isList, err := r.enter('['); !isList {
		o.mistyped = &json.UnmarshalTypeError{Field: "minions"}
		return err
	}
	o.minions = &miniondata.Store{}
	for r.decoder.More() {
		var entry miniondata.Entry
		err := r.decoder.Decode(&entry)
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			o.mistyped, err = &json.UnmarshalTypeError{Field: strings.TrimSuffix("minions."+wrong.Field, ".")}, nil
		} else if err == nil {
			err = o.minions.Add(entry)
		}
		if err != nil {
			return err
		}
		r.source.sinceMinion = 0
	}
	_, err := r.decoder.Token()
	return err
}

// enter reads the bracket that opens the next value. A value of another kind is passed over.
func (r exportReader) enter(bracket json.Delim) (bool, error) {
	for depth := 0; ; {
		token, err := r.decoder.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			if depth++; depth == 1 && token == bracket {
				return true, nil
			}
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil || depth == 0 {
			return false, err
		}
	}
}

// maxInventoryDepth leaves room for the report and the inventory around a minion's values.
const maxInventoryDepth = limit.Nesting + 4

// boundedJSON is a stream of JSON that fails where it passes a limit.
type boundedJSON struct {
	source io.Reader
	// failure is the source's own, and refusal the limit that was passed.
	failure, refusal error
	// sinceMinion counts the bytes since the last whole minion, which is what a decoder holds.
	total, sinceMinion int64
	shape              limit.JSON
}

func (b *boundedJSON) Read(buffer []byte) (int, error) {
	if b.refusal != nil {
		return 0, b.refusal
	}
	n, err := b.source.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		b.failure = err
	}
	b.total, b.sinceMinion = b.total+int64(n), b.sinceMinion+int64(n)
	b.refusal = cmp.Or(limit.Export.Check("it", b.total), limit.ExportPart.Check("a part of it", b.sinceMinion))
	if !b.shape.Follow(buffer[:n], maxInventoryDepth) {
		b.refusal = limit.TooDeep("its values")
	}
	if b.refusal != nil {
		return 0, b.refusal
	}
	return n, err
}
