// Command conjurclient is the real conjur-api-go, for the integration tests. It is a module
// of its own so that the library stays out of nodetrust's.
//
// With no arguments it authenticates as the Conjur CLI and summon would. With a machine
// name and netrc files, it prints what the library reads from each.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/cyberark/conjur-api-go/conjurapi"
	"github.com/cyberark/conjur-api-go/conjurapi/storage"
)

func main() {
	if len(os.Args) > 1 {
		for _, path := range os.Args[2:] {
			fmt.Println(read(os.Args[1], path))
		}
		return
	}
	config, err := conjurapi.LoadConfig()
	check(err)
	client, err := conjurapi.NewClientFromEnvironment(config)
	check(err)
	_, err = client.GetAuthenticator().RefreshToken()
	check(err)
	fmt.Println("authenticated")
}

func read(name, path string) string {
	provider, err := storage.NewNetrcStorageProvider(path, name)
	check(err)
	if login, key, err := provider.ReadCredentials(); err == nil && login != "" && key != "" {
		return login
	}
	return "-"
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
