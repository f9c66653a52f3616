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
	surface := apiSurface{visited: map[*types.Named]bool{}, publicNames: map[string][]string{}}
	exported := map[string]types.Object{}
	for _, pkg := range publicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				exported[strings.TrimPrefix(pkg.Path(), module)+"."+name] = object
			}
		}
	}
	for name, object := range exported {
		if _, isType := object.(*types.TypeName); isType {
			declaration := types.Unalias(object.Type()).String()
			surface.publicNames[declaration] = append(surface.publicNames[declaration], name)
		}
	}
	for name, object := range exported {
		surface.addObject(name, object)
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
	// publicNames are the names that the public packages have for a type, by the place of its declaration.
	publicNames map[string][]string
}

func (s *apiSurface) add(format string, args ...any) {
	s.facts = append(s.facts, fmt.Sprintf(format, args...))
}

func (s *apiSurface) addObject(name string, object types.Object) {
	switch object := object.(type) {
	case *types.TypeName:
		s.addType(name, object.Type())
	case *types.Const:
		s.add("%s: const %s = %s", name, s.spell(name, object.Type()), object.Val().ExactString())
	case *types.Var:
		s.add("%s: var %s", name, s.spell(name, object.Type()))
	default:
		s.add("%s: %s", name, s.spell(name, object.Type()))
	}
}

func (s *apiSurface) addType(name string, t types.Type) {
	s.add("%s: type %s", name, s.spell(name, t.Underlying()))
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
				member := name + "." + method.Obj().Name()
				s.add("%s: method %s", member, s.spell(member, method.Type()))
			}
		}
	}
}

func (s *apiSurface) addFields(name string, fields *types.Struct) {
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if field.Exported() {
			member := name + "." + field.Name()
			s.add("%s: field %s", member, s.spell(member, field.Type()))
			if tag, ok := reflect.StructTag(fields.Tag(i)).Lookup("json"); ok {
				s.add("%s: json %q", member, tag)
			}
		}
		if promoted, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			s.addFields(name, promoted)
		}
	}
}

// spell names a type without nodetrust's packages, so that a type may move and leave an alias.
// user is the function, field or other name whose type it is.
func (s *apiSurface) spell(user string, t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return s.spellNamed(user, t)
	case *types.Pointer:
		return "*" + s.spell(user, t.Elem())
	case *types.Slice:
		return "[]" + s.spell(user, t.Elem())
	case *types.Map:
		return "map[" + s.spell(user, t.Key()) + "]" + s.spell(user, t.Elem())
	case *types.Struct:
		return "struct"
	case *types.Signature:
		parameters := s.spellAll(user, t.Params())
		if t.Variadic() {
			parameters += " variadic"
		}
		return strings.TrimSuffix("func("+parameters+") ("+s.spellAll(user, t.Results())+")", " ()")
	default:
		return types.TypeString(t, func(*types.Package) string { return "" })
	}
}

func (s *apiSurface) spellAll(user string, tuple *types.Tuple) string {
	var spelled []string
	for variable := range tuple.Variables() {
		spelled = append(spelled, s.spell(user, variable.Type()))
	}
	return strings.Join(spelled, ", ")
}

// spellNamed also lists the inside of an internal type, the first time that it is met.
func (s *apiSurface) spellNamed(user string, t *types.Named) string {
	pkg, name := t.Obj().Pkg(), t.Obj().Name()
	if pkg == nil || !strings.HasPrefix(pkg.Path(), module) {
		return types.TypeString(t, (*types.Package).Name)
	}
	// The bare name alone would not tell an alias from a second type of the same name.
	for _, public := range s.publicNames[t.String()] {
		s.add("%s: uses %s", user, public)
	}
	if isInternal(pkg.Path()) && !s.visited[t] {
		s.visited[t] = true
		s.addType("internal."+name, t)
	}
	return name
}
