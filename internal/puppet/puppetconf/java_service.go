package puppetconf

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/service"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// JavaService is Puppet Server or PuppetDB, with the files that tell how it is doing.
type JavaService struct {
	service.Service
	// Dir is where its own settings are, and Settings are the files of them that it reads as it starts.
	Dir      string
	Settings []string
	Log      string
	// RestartFile is written at the end of each start and each reload. It is empty if there is none.
	RestartFile string
}

// ServerService describes the installation's Puppet Server.
func (i Install) ServerService(m *machine.Machine) JavaService {
	logback, _ := i.ServerSettings(m).Get("global", "logging-config") // The default is as a rule the same.
	return javaService(m, i.ServerDaemon(), i.ServerDir(), logback.Text)
}

// PuppetDBService describes the machine's PuppetDB, and reports whether it has one.
func (i Install) PuppetDBService(m *machine.Machine) (db JavaService, isInstalled bool) {
	dirs := []string{i.puppetDBDir(), allInOnePuppetDB}
	at := slices.IndexFunc(dirs, func(dir string) bool { return !m.IsWindows() && m.MayExist(dir+"/conf.d") })
	if at < 0 {
		return db, false
	}
	return javaService(m, i.PuppetDBDaemon(), dirs[at], ""), true
}

var (
	xmlComment = regexp.MustCompile(`(?s)<!--.*?-->`)
	logFile    = regexp.MustCompile(`<file>\s*(/[^<$]*?)\s*</file>`)
)

func javaService(m *machine.Machine, daemon service.Service, dir, logback string) JavaService {
	program := strings.TrimPrefix(daemon.Name, "pe-")
	s := JavaService{Service: daemon, Dir: dir, Log: path.Join("/var/log/puppetlabs", program, program+".log")}
	data, _ := m.ReadFile(cmp.Or(logback, dir+"/logback.xml"), limit.Settings) // The default is then tried.
	if match := logFile.FindSubmatch(xmlComment.ReplaceAll(data, nil)); match != nil {
		s.Log = string(match[1])
	}
	// Whoever loads the settings reports a failure.
	state, _ := stateOf(m, daemon)
	files, _ := settingsFiles(m, daemon, dir+"/conf.d")
	services, _ := m.Glob(m.Join(dir, "services.d", "*.cfg"))
	s.Settings = append(slices.DeleteFunc(files, func(file string) bool { return !isServerFile(file) }), services...)
	s.RestartFile = state.Option("--restart-file")
	return s
}
