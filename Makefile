# RAPID_SEED makes the property tests repeatable; set another to explore.
export RAPID_SEED ?= 1
LINTER = github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build demo test integration integration-puppet integration-others lint lint-python promises cross fuzz bench dist clean

build:
	scripts/build.sh build/bin/

demo: build
	@PATH="$(CURDIR)/build/bin:$$PATH" scripts/demo.sh

# CI passes TESTFLAGS=-race, which needs a C compiler.
test:
	go test $(TESTFLAGS) ./...

# Tests on real hosts spend much of their time waiting, so more of them than there are cores run at once. Those that
# queue for the Puppet Server have a process of their own, and so have Salt's, or they would hold each other up.
INTEGRATION = internal/testrig/integration
tests_in = $(shell cd $(INTEGRATION) && sed -n '/UnderWine/!s/^func \(Test[A-Za-z0-9_]*\).*/\1/p' $(1) | paste -sd '|')
PUPPET_TESTS = $(call tests_in,hosts_puppet*_test.go oracle_puppet_test.go)
SALT_TESTS = $(call tests_in,$$(ls hosts_*_test.go | grep -v hosts_puppet) oracle_salt_test.go transcripts_test.go)
RUN_INTEGRATION = go test $(TESTFLAGS) -tags integration -count=1 -timeout 70m ./$(INTEGRATION)

integration:
	scripts/install-test-tools.sh
	$(MAKE) --jobs 2 --keep-going integration-puppet integration-salt integration-others

integration-puppet:
	$(RUN_INTEGRATION) -parallel 3 -run '^($(PUPPET_TESTS))$$'

integration-salt:
	$(RUN_INTEGRATION) -parallel 6 -run '^($(SALT_TESTS))$$'

integration-others:
	$(RUN_INTEGRATION) -parallel 4 -skip '^($(PUPPET_TESTS)|$(SALT_TESTS))$$'

lint:
	GOBIN="$(CURDIR)/build/tools" go install $(LINTER)
	for system in linux windows; do \
		GOOS=$$system go vet -tags integration ./... && GOOS=$$system build/tools/golangci-lint run ./... || exit 1; \
	done

# Salt's modules and states share their names, so mypy takes them one at a time.
lint-python:
	scripts/install-test-tools.sh
	build/python/bin/ruff check --no-cache .
	for file in scripts/salt/_*/*.py; do build/python/bin/mypy --cache-dir build/mypy $$file || exit 1; done

# Run at a release, on its commit: see fixtures/released/README.md.
promises:
	go test -count=1 ./internal/testrig/released -record

cross:
	for system in windows darwin freebsd; do CGO_ENABLED=0 GOOS=$$system go build -o build/cross/$$system/ . || exit 1; done

FUZZTIME ?= 20s
fuzz:
	for package in $$(go list ./...); do \
		for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
			go test $$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) || exit 1; \
		done; \
	done

# ROWS is a regular expression. With it, only the rows whose names match are run, and no live check.
bench: build
	go run ./internal/testrig/bench -rows '$(ROWS)' build/bin/nodetrust
ifndef ROWS
	scripts/install-test-tools.sh
	go test -tags integration -run '^$$' -bench . -benchtime 11x ./internal/testrig/integration
endif

dist:
	go run ./scripts/dist

clean:
	rm -rf build dist
