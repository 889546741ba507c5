# What the scripts share. Source it; it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# need PACKAGE...: installs those of these Debian packages that are missing.
need() {
  if ! command -v apt-get >/dev/null; then
    echo "Not a Debian system: make sure that you have the equivalents of: $*" >&2
    return
  fi
  local package absent=() as_root=()
  for package; do
    dpkg-query -Wf '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || absent+=("$package")
  done
  ((${#absent[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with apt-get, as root: ${absent[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq \
    -o APT::Install-Recommends="${recommends:-true}" "${absent[@]}" >/dev/null
}

# with_progress LABEL COMMAND...: shows how far the command's build is, and its output if it fails.
with_progress() {
  local label=$1 log=build/last.log line shown=-1 && shift
  mkdir -p build
  echo "$label; the details go to $log" >&2
  "$@" 2>&1 | tee $log | while read -r line; do
    [[ $line =~ ^\[([0-9]+)/([0-9]+)\]\ (Building|Linking) ]] || continue
    ((BASH_REMATCH[1] * 10 / BASH_REMATCH[2] > shown)) || continue
    shown=$((BASH_REMATCH[1] * 10 / BASH_REMATCH[2]))
    echo "  $((10 * shown))% compiled, after $SECONDS s" >&2
  done || { tail -n 40 $log >&2; return 1; }
}

# enter_environment FOLDER: activates a virtual environment, making it first if it is new.
enter_environment() {
  python3 -c 'import ensurepip, os, sysconfig
assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    need python3-dev python3-venv
  [[ -x $1/bin/pip ]] || python3 -m venv "$1"
  export PATH="$PWD/$1/bin:$PATH"
}

set_up_compilers() {
  need g++ cmake ninja-build ccache pkgconf libgtest-dev valgrind
  enter_environment build/environment
  pip show --quiet apache-tvm-ffi 2>/dev/null || install_python apache-tvm-ffi  # For dlpack.h.
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  export PYTHONPATH=$PWD/build/python
}

# Installs the tools and every dependency, but not the project: that is imported from build/.
set_up_development() {
  [[ ${TENSORKEM_SET_UP:-} != "$PWD" ]] || return 0  # The calling script has done it.
  set_up_compilers
  python3 -c 'import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
for group in project["dependencies"], *project["optional-dependencies"].values():
    print(*(name for name in group if not name.startswith("tensorkem")), sep="\n")' |
    install_python --requirement /dev/stdin
  export TENSORKEM_SET_UP=$PWD
}

install_python() {
  pip install --quiet --disable-pip-version-check --no-compile --constraint requirements.lock "$@"
}

configure() {
  cmake -S . -B build -G Ninja -DTENSORKEM_TESTS=ON -DTENSORKEM_PYTHON=ON \
    -DPython_EXECUTABLE="$(command -v python3)" "$@"
}

# build TARGET...: in build/, which scripts that run side by side take turns to use.
build() {
  [[ -e build/build.ninja ]] || configure
  flock build cmake --build build --parallel "$(nproc)" --target "$@"
}

# The device kit's compiler, emulator and libraries. QEMU would recommend a whole desktop.
need_device_tools() {
  recommends=false need make gcc-arm-none-eabi picolibc-arm-none-eabi qemu-system-arm \
    libmbedtls-dev libmosquitto-dev libssl-dev
}

# Debian keeps the libraries of clang's sanitizers and of libFuzzer in a package of their own.
need_clang() { need clang libclang-rt-dev; }

# The CUDA toolkit's disassemblers are an optional part of it.
use_disassemblers() {
  command -v nvcc >/dev/null && ! { command -v cuobjdump && command -v nvdisasm; } >/dev/null || return 0
  install_python nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm
  PATH=$PATH:$(dirname "$(find "$PWD/build/environment/" -name cuobjdump -print -quit)")
}
