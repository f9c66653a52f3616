package doctor

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// Marks tell one machine from another that has the same host name. All but OS, FQDN and Started are digests,
// since systemd asks that a machine id be kept private. A mark that cannot be read is left out.
type Marks struct {
	OS   machine.OS `json:"os"`
	FQDN string     `json:"fqdn"`
	// ID stands for /etc/machine-id, /etc/hostid or Windows's MachineGuid, which the clones of an image may share.
	ID string `json:"id,omitempty"`
	// Hardware stands for the firmware's UUID, and Cards for the address of each network card.
	Hardware string   `json:"hardware,omitempty"`
	Cards    []string `json:"cards,omitempty"`
	// Boot stands for one run of a Linux machine or container, and Started is when that began.
	Boot    string    `json:"boot,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Namespace stands for the kernel's namespace that holds the host name.
	Namespace string `json:"namespace,omitempty"`
}

func marksOf(m *machine.Machine) Marks {
	marks := Marks{OS: m.OS, FQDN: m.FQDN()}
	if m.IsWindows() {
		id, _, _ := m.RegistryText(`SOFTWARE\Microsoft\Cryptography`, "MachineGuid")
		hardware, _, _ := m.RegistryText(`SYSTEM\HardwareConfig`, "LastConfig")
		marks.ID, marks.Hardware = digest(id), digest(hardware)
		return marks
	}
	read := func(path string) string {
		data, _ := m.ReadFile(path, limit.Key)
		return strings.TrimSpace(string(data))
	}
	for _, path := range []string{"/etc/machine-id", "/var/lib/dbus/machine-id", "/etc/hostid"} {
		if marks.ID == "" {
			marks.ID = digest(read(path))
		}
	}
	if m.IsMounted() { // A /proc or /sys under a mounted disk is the caller's.
		return marks
	}
	marks.Hardware = digest(read("/sys/class/dmi/id/product_uuid"))
	cards, _ := m.Glob("/sys/class/net/*/device")
	for _, device := range cards {
		if card := digest(read(strings.TrimSuffix(device, "device") + "address")); card != "" {
			marks.Cards = append(marks.Cards, card)
		}
	}
	// Containers share their kernel's boot id, so the start of process 1 goes with it.
	boot := read("/proc/sys/kernel/random/boot_id")
	if started, ok := startOfProcess(read("/proc/1/stat")); ok && boot != "" {
		namespace, _ := os.Readlink("/proc/self/ns/uts")
		marks.Boot, marks.Namespace = digest(boot+started.String()), digest(namespace)
		if booted, ok := bootTime(read("/proc/stat")); ok {
			marks.Started = booted.Add(started).Truncate(time.Second)
		}
	}
	return marks
}

func digest(mark string) string {
	if mark == "" {
		return ""
	}
	sum := sha256.Sum256([]byte("nodetrust machine mark " + strings.ToLower(mark)))
	return fmt.Sprintf("%x", sum[:8])
}

// startOfProcess reads from /proc/PID/stat how long after the boot a process began.
func startOfProcess(stat string) (time.Duration, bool) {
	const startField, tick = 19, 10 * time.Millisecond
	afterName := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(afterName) <= startField {
		return 0, false
	}
	ticks, err := strconv.ParseInt(afterName[startField], 10, 64)
	return time.Duration(ticks) * tick, err == nil
}

// bootTime reads /proc/stat.
func bootTime(stat string) (time.Time, bool) {
	_, rest, _ := strings.Cut(stat, "\nbtime ")
	number, _, _ := strings.Cut(rest, "\n")
	seconds, err := strconv.ParseInt(number, 10, 64)
	return time.Unix(seconds, 0).UTC(), err == nil
}
