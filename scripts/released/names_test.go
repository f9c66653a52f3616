package released

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
	"github.com/nodetrust/nodetrust/internal/testrig"
)

const module = "github.com/nodetrust/nodetrust/"

// TestExportedGoNames covers what apidiff cannot: the inside of a type that a public
// package takes from an internal one, by an alias or in a signature.
func TestExportedGoNames(t *testing.T) {
	surface := apiSurface{visited: map[*types.Named]bool{}}
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				surface.addObject(strings.TrimPrefix(pkg.Path(), module)+"."+name, object)
			}
		}
	}
	keepsPromises(t, "go-names.txt", surface.facts)
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func publicPackages(t *testing.T) []*types.Package {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}",
		"./commands/...", "./identity/...", "./internal/...", "./keys/...", "./pki/...")
	list.Dir = testrig.Checkout("")
	var public []*types.Package
	for line := range strings.Lines(testrig.Run(t, list).Exits(0).Stdout) {
		columns := strings.Split(strings.TrimSpace(line), "\t")
		path, exportFile, sourceDir := columns[0], columns[1], columns[2]
		// go test reuses a result until something changes that the test itself has read.
		_, err := os.ReadDir(sourceDir)
		machinetest.Must(t, err)
		if isInternal(path) {
			continue
		}
		open := func(string) (io.ReadCloser, error) { return os.Open(exportFile) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		machinetest.Must(t, err)
		public = append(public, pkg)
	}
	return public
}

// apiSurface collects a line for each name that another program can reach.
type apiSurface struct {
	facts   []string
	visited map[*types.Named]bool
}

func (s *apiSurface) add(format string, args ...any) {
	s.facts = append(s.facts, fmt.Sprintf(format, args...))
}

func (s *apiSurface) addObject(name string, object types.Object) {
	switch object := object.(type) {
	case *types.TypeName:
		s.addType(name, object.Type())
	case *types.Const:
		s.add("%s: const %s = %s", name, s.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		s.add("%s: var %s", name, s.spell(object.Type()))
	default:
		s.add("%s: %s", name, s.spell(object.Type()))
	}
}

func (s *apiSurface) addType(name string, t types.Type) {
	s.add("%s: type %s", name, s.spell(t.Underlying()))
	// No other program could get hold of a released Machine, so its inside is no promise.
	if name == "internal.Machine" {
		return
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		s.addFields(name, fields)
	}
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			// The methods that append to a List need a pointer, and serve nodetrust's own checks.
			appends := name == "internal.List" && receiver != t
			alreadyListed := receiver != t && types.NewMethodSet(t).Lookup(nil, method.Obj().Name()) != nil
			if method.Obj().Exported() && !appends && !alreadyListed {
				s.add("%s.%s: method %s", name, method.Obj().Name(), s.spell(method.Type()))
			}
		}
	}
}

func (s *apiSurface) addFields(name string, fields *types.Struct) {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if field.Exported() {
			s.add("%s.%s: field %s", name, field.Name(), s.spell(field.Type()))
			if tag, ok := reflect.StructTag(fields.Tag(i)).Lookup("json"); ok {
				s.add("%s.%s: json %q", name, field.Name(), tag)
			}
		}
		if promoted, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			s.addFields(name, promoted)
		}
	}
}

// spell names a type without nodetrust's packages, so that a type may move and leave an alias.
func (s *apiSurface) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return s.spellNamed(t)
	case *types.Pointer:
		return "*" + s.spell(t.Elem())
	case *types.Slice:
		return "[]" + s.spell(t.Elem())
	case *types.Map:
		return "map[" + s.spell(t.Key()) + "]" + s.spell(t.Elem())
	case *types.Struct:
		return "struct"
	case *types.Signature:
		parameters := s.spellAll(t.Params())
		if t.Variadic() {
			parameters += " variadic"
		}
		return strings.TrimSuffix("func("+parameters+") ("+s.spellAll(t.Results())+")", " ()")
	default:
		return types.TypeString(t, func(*types.Package) string { return "" })
	}
}

func (s *apiSurface) spellAll(tuple *types.Tuple) string {
	var spelled []string
	for variable := range tuple.Variables() {
		spelled = append(spelled, s.spell(variable.Type()))
	}
	return strings.Join(spelled, ", ")
}

// spellNamed also lists the inside of an internal type, the first time that it is met.
func (s *apiSurface) spellNamed(t *types.Named) string {
	pkg, name := t.Obj().Pkg(), t.Obj().Name()
	if pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
		return types.TypeString(t, (*types.Package).Name)
	}
	if isInternal(pkg.Path()) && !s.visited[t] {
		s.visited[t] = true
		s.addType("internal."+name, t)
	}
	return name
}
