package localsystem

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

const pipeBuffer = 64 << 10

func (t ticket) pipePath() string { return `\\.\pipe\` + t.String() }

// makePipe makes a pipe for one local client. It fails if a pipe of that name exists.
func makePipe(path string) (*os.File, error) {
	descriptor, err := windows.SecurityDescriptorFromString(pipeDescriptor)
	if err != nil {
		return nil, err
	}
	attributes := windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	handle, err := windows.CreateNamedPipe(windows.StringToUTF16Ptr(path),
		windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, 1, pipeBuffer, pipeBuffer, 0, &attributes)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}

// openPipe connects anonymously, so that whoever made the pipe cannot impersonate LocalSystem.
func openPipe(path string) (*os.File, error) {
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.GENERIC_READ|windows.GENERIC_WRITE,
		0, nil, windows.OPEN_EXISTING, windows.SECURITY_SQOS_PRESENT|windows.SECURITY_ANONYMOUS, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}

// pipeEnd asks Windows for the id of the process at one end of a pipe.
type pipeEnd func(pipe windows.Handle, id *uint32) error

// openPeer opens the process at one end of a pipe, if it is the expected one.
func openPeer(pipe *os.File, end pipeEnd, expected process) (windows.Handle, error) {
	var id uint32
	if err := end(windows.Handle(pipe.Fd()), &id); err != nil {
		return 0, err
	}
	handle, found, err := openProcess(id)
	if err != nil {
		return 0, err
	}
	if err := checkPeer(found, expected); err != nil {
		_ = windows.CloseHandle(handle)
		return 0, err
	}
	return handle, nil
}

// openProcess returns a handle that can be waited for.
func openProcess(id uint32) (windows.Handle, process, error) {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION|windows.SYNCHRONIZE, false, id)
	if err != nil {
		return 0, process{}, err
	}
	var created, unused windows.Filetime
	if err := windows.GetProcessTimes(handle, &created, &unused, &unused, &unused); err != nil {
		_ = windows.CloseHandle(handle)
		return 0, process{}, err
	}
	return handle, process{id, created.Nanoseconds()}, nil
}

// processOf names the process that has an id now.
func processOf(id uint32) (process, error) {
	handle, found, err := openProcess(id)
	if err == nil {
		err = windows.CloseHandle(handle)
	}
	return found, err
}
