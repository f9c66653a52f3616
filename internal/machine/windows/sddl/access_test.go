package sddl

import "testing"

func FuzzAccess(f *testing.F) {
	f.Add("O:SYG:SYD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)")
	f.Add("O:BAD:AI(D;;0x2;;;WD)(A;ID;0x1200a9;;;BU)(XA;;FR;;;AU;(@User.Title==\"PM\"))")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse(text)
		if err != nil {
			return
		}
		if open, _ := d.Private("").OpenTo(); len(open) > 0 {
			t.Errorf("made private, it is still open to %v", open)
		}
		const user SID = "S-1-5-21-1-2-3-1001"
		if allowed, deniedAs, err := d.WithReader(user).CanRead(TokenOf(user, nil)); !allowed && deniedAs == "" &&
			err == nil {
			t.Error("a new reader is neither let in nor denied")
		}
	})
}
