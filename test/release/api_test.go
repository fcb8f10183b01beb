package release

import (
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func TestTheGoAPIIsKept(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		released, today := loadAPI(t, r.source, buildFlags()...), loadAPI(t, checkout, raceFlag())
		for _, change := range apidiff.Changes(released, today).Changes {
			if !change.Compatible {
				t.Error(change.Message)
			}
		}
		expectKept(t, jsonTags(released), jsonTags(today))
	})
}

// loadAPI returns one package with the exported names of all of a module's public packages.
//
// apidiff knows another package's type only by its name, so it would reject a type that has moved behind
// an alias, and miss a field that such a type has lost. Within one package it compares structure.
func loadAPI(t *testing.T, dir string, flags ...string) *types.Package {
	t.Helper()
	listed, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule}, "./...")
	must(t, err)
	var paths []string
	for _, pkg := range listed {
		if pkg.Name != "main" && len(pkg.GoFiles) > 0 && !slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			paths = append(paths, pkg.PkgPath)
		}
	}
	public, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedTypes, BuildFlags: flags}, paths...)
	must(t, err)
	if len(paths) == 0 || packages.PrintErrors(public) > 0 {
		t.Fatalf("cannot load the public packages %q of %s", paths, dir)
	}

	api := types.NewPackage(listed[0].Module.Path, "api")
	for _, pkg := range public {
		for _, name := range pkg.Types.Scope().Names() {
			if object := pkg.Types.Scope().Lookup(name); object.Exported() {
				api.Scope().Insert(redeclare(api, "Exported "+pkg.Types.Path()+"."+name, object))
			}
		}
	}
	for _, pkg := range public {
		for _, from := range append(pkg.Types.Imports(), pkg.Types) {
			if strings.HasPrefix(from.Path()+"/", api.Path()+"/") {
				moveTypes(api, from)
			}
		}
	}
	return api
}

// redeclare returns an object of the same type and value in another package. A type becomes an alias.
func redeclare(into *types.Package, name string, object types.Object) types.Object {
	switch object := object.(type) {
	case *types.Const:
		return types.NewConst(token.NoPos, into, name, object.Type(), object.Val())
	case *types.Func:
		return types.NewFunc(token.NoPos, into, name, object.Signature())
	case *types.TypeName:
		return types.NewTypeName(token.NoPos, into, name, object.Type())
	default:
		return types.NewVar(token.NoPos, into, name, object.Type())
	}
}

// moveTypes turns a package's types into unexported types of another, which apidiff matches by their use.
func moveTypes(into, from *types.Package) {
	for _, name := range from.Scope().Names() {
		if object, ok := from.Scope().Lookup(name).(*types.TypeName); ok && !object.IsAlias() {
			*object = *types.NewTypeName(token.NoPos, into, from.Name()+"."+name, object.Type())
		}
	}
}

// jsonTags lists the JSON fields of the exported types. It includes those that an output leaves out when empty.
func jsonTags(api *types.Package) surface {
	found := surface{}
	var walk func(path string, typ types.Type, outer []types.Type)
	walk = func(path string, typ types.Type, outer []types.Type) {
		if slices.Contains(outer, typ) {
			return
		}
		outer = append(outer, typ)
		switch typ := typ.Underlying().(type) {
		case interface{ Elem() types.Type }:
			walk(path, typ.Elem(), outer)
		case *types.Struct:
			for i := range typ.NumFields() {
				name, _, _ := strings.Cut(reflect.StructTag(typ.Tag(i)).Get("json"), ",")
				if field := typ.Field(i); name == "" && field.Embedded() {
					walk(path, field.Type(), outer)
				} else if name != "" && name != "-" {
					found.add("%s.%s", path, name)
					walk(path+"."+name, field.Type(), outer)
				}
			}
		}
	}
	for _, name := range api.Scope().Names() {
		walk(name+": JSON field ", api.Scope().Lookup(name).Type(), nil)
	}
	return found
}
