#!/bin/sh
# Makes the Wine prefix at $WINEPREFIX for the tests, or puts it back as it was made.
set -eu
: "${WINEPREFIX:?}"
stock=$WINEPREFIX/stock

if [ ! -f "$stock/ready" ]; then
	mkdir -p "$stock"
	wine wineboot --init
	wineserver -w
	# Go's runtime needs ProcessPrng, which Wine 8 lacks.
	x86_64-w64-mingw32-gcc -shared -x c - -ladvapi32 -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, (ULONG)size); }
C
	cp "$WINEPREFIX"/*.reg "$stock"
	cp -a "$WINEPREFIX/drive_c" "$stock"
	rm -rf "$stock/drive_c/windows"
	touch "$stock/ready"
fi

cp "$stock"/*.reg "$WINEPREFIX"
find "$WINEPREFIX/drive_c" -mindepth 1 -maxdepth 1 ! -name windows -exec rm -rf {} +
rm -rf "$WINEPREFIX"/drive_c/windows/conjur.* "$WINEPREFIX/drive_c/windows/nodetrust-backup"
cp -a "$stock/drive_c" "$WINEPREFIX"
