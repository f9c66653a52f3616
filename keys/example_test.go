package keys_test

import (
	"bytes"
	"fmt"
	"log"
	"os"

	"github.com/nodetrust/nodetrust/keys"
)

// One key in two spellings is still denied by an older master.
func Example() {
	stored, err := os.ReadFile("../fixtures/keys/a-lf.pub")
	if err != nil {
		log.Fatal(err)
	}
	presented := bytes.ReplaceAll(stored, []byte("\n"), []byte("\r\n"))
	a, _ := keys.Parse(stored, nil)
	b, _ := keys.Parse(presented, nil)
	fmt.Println("same key:", a.Same(b), "with", b.DescribeDefects())
	for _, master := range []keys.SaltVersion{{Major: 3006}, {Major: 3006, Minor: 8}} {
		fmt.Println(master, keys.SignIn{Stored: stored, Presented: presented, Master: master}.Outcome())
	}
	// Output:
	// same key: true with CRLF line ends
	// 3006.0 denied
	// 3006.8 accepted
}
