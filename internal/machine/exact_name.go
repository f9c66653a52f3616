package machine

import (
	"encoding/json"
	"unicode/utf8"
)

// ExactName is a name or path that comes back from JSON byte for byte. One that is not UTF-8 is stored as an object.
type ExactName string

type nameInBytes struct {
	Bytes []byte `json:"bytes"`
}

// MarshalJSON implements json.Marshaler.
func (n ExactName) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(n)) {
		return json.Marshal(string(n))
	}
	return json.Marshal(nameInBytes{[]byte(n)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *ExactName) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(n))
	}
	var stored nameInBytes
	err := json.Unmarshal(data, &stored)
	*n = ExactName(stored.Bytes)
	return err
}
