package machine

import (
	"errors"
	"strconv"

	"golang.org/x/sys/windows/registry"
)

type systemRegistry struct{}

func registryError(key string, err error) error { return pathError(`HKLM\`+key, err) }

func (systemRegistry) Values(key string) ([]RegistryValue, error) {
	handle, err := registry.OpenKey(registry.LOCAL_MACHINE, key, registry.QUERY_VALUE|registry.WOW64_64KEY)
	if err != nil {
		return nil, registryError(key, err)
	}
	defer func() { _ = handle.Close() }()
	names, err := handle.ReadValueNames(0)
	if err != nil {
		return nil, registryError(key, err)
	}
	var values []RegistryValue
	for _, name := range names {
		text, kind, err := handle.GetStringValue(name)
		if kind == registry.DWORD {
			var number uint64
			number, _, err = handle.GetIntegerValue(name)
			text = strconv.FormatUint(number, 10)
		}
		if err == nil {
			values = append(values, RegistryValue{Name: name, Text: text, IsDWORD: kind == registry.DWORD})
		} else if !errors.Is(err, registry.ErrUnexpectedType) {
			return nil, registryError(key, err)
		}
	}
	return values, nil
}

func (systemRegistry) Strings(key, name string) ([]string, error) {
	handle, err := registry.OpenKey(registry.LOCAL_MACHINE, key, registry.QUERY_VALUE|registry.WOW64_64KEY)
	if err != nil {
		return nil, registryError(key, err)
	}
	defer func() { _ = handle.Close() }()
	list, _, err := handle.GetStringsValue(name)
	if errors.Is(err, registry.ErrUnexpectedType) {
		return nil, nil
	}
	return list, registryError(key, err)
}

func changeKey(key string, change func(registry.Key) error) error {
	handle, _, err := registry.CreateKey(registry.LOCAL_MACHINE, key, registry.SET_VALUE|registry.WOW64_64KEY)
	if err != nil {
		return registryError(key, err)
	}
	defer func() { _ = handle.Close() }()
	return registryError(key, change(handle))
}

func (systemRegistry) Set(key string, value RegistryValue) error {
	return changeKey(key, func(handle registry.Key) error {
		if !value.IsDWORD {
			return handle.SetStringValue(value.Name, value.Text)
		}
		number, err := strconv.ParseUint(value.Text, 10, 32)
		if err != nil {
			return err
		}
		return handle.SetDWordValue(value.Name, uint32(number))
	})
}

func (systemRegistry) Delete(key, name string) error {
	return changeKey(key, func(handle registry.Key) error { return handle.DeleteValue(name) })
}
