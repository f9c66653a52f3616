package identity_test

import (
	"fmt"
	"log"
	"os"

	"github.com/nodetrust/nodetrust/identity"
	"github.com/nodetrust/nodetrust/identity/node"
)

// What is stored under one spelling of the URL is found under another.
func Example() {
	disk, err := os.MkdirTemp("", "disk")
	check(err)
	defer func() { _ = os.RemoveAll(disk) }()
	m, err := node.Mounted(disk, node.Linux)
	check(err)

	options := identity.Options{URL: "https://conjur.example.com:443/", Netrc: "/etc/conjur.identity"}
	_, err = identity.Save(m, options, identity.Identity{Login: "host/web/node-01", Key: "1inventedkey"})
	check(err)

	options.URL = "https://conjur.example.com"
	match, err := identity.Find(m, options)
	check(err)
	fmt.Println(match.Login, "under", match.Name)
	// Output: host/web/node-01 under https://conjur.example.com/authn
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
