// Command vault lists the Windows vault or, given a target, a user and a secret, adds to it
// as conjur-puppet does. Wine has no cmdkey. After a fourth argument the entry lasts for one logon.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/danieljoos/wincred"
	"golang.org/x/text/encoding/unicode"
)

func main() {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	if len(os.Args) > 1 {
		entry := wincred.NewGenericCredential(os.Args[1])
		entry.UserName = os.Args[2]
		entry.CredentialBlob, _ = utf16.NewEncoder().Bytes([]byte(os.Args[3]))
		if len(os.Args) > 4 {
			entry.Persist = wincred.PersistSession
		}
		if err := entry.Write(); err != nil {
			log.Fatal(err)
		}
		return
	}
	entries, err := wincred.List()
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range entries {
		secret, _ := utf16.NewDecoder().Bytes(entry.CredentialBlob)
		fmt.Println(entry.TargetName, entry.UserName, string(secret))
	}
}
