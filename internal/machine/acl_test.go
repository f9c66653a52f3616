package machine

import (
	"slices"
	"testing"
)

func FuzzDecodeACL(f *testing.F) {
	f.Add(ACL{{Tag: ACLOwner, Rights: 6}, {Tag: ACLUser, ID: 999, Rights: 4}, {Tag: ACLOwningGroup},
		{Tag: ACLMask, Rights: 4}, {Tag: ACLOther}}.encode())
	f.Add([]byte{2})
	f.Fuzz(func(t *testing.T, data []byte) {
		acl, _ := decodeACL(data)
		if again, err := decodeACL(acl.encode()); err != nil || !slices.Equal(acl, again) {
			t.Errorf("%v came back as %v, %v", acl, again, err)
		}
	})
}
