# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. Needed are: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_build_packages() {
  install_packages g++ binutils cmake ninja-build ccache pkg-config python3 curl ca-certificates \
    libgrpc++-dev libabsl-dev protobuf-compiler-grpc libprotobuf-dev libtbb-dev libeigen3-dev libspdlog-dev prometheus-cpp-dev \
    zlib1g-dev libcurl4-openssl-dev libcli11-dev libtomlplusplus-dev libhwy-dev libgtest-dev libgmock-dev \
    libbenchmark-dev libcivetweb-dev libssl-dev nlohmann-json3-dev libcsv-dev nettle-dev libisal-dev
}

install_test_packages() {
  install_packages openssl haproxy prometheus systemd chromium iproute2 nftables vde-switch vde-wirefilter libb64-0d
}

python_tools=build/python/bin
# shellcheck disable=SC2034  # for the scripts that source this one
python_flags=(-DPIXELTRACK_PYTHON=ON -DPython_EXECUTABLE="$PWD/$python_tools/python"
  -DPIXELTRACK_PYTEST="$PWD/$python_tools/pytest")

# Installs our Python package as it stands, and what its tests and the linters need, into build/python.
install_python_packages() {
  install_packages python3-venv python3-dev
  [[ -x $python_tools/pip ]] || /usr/bin/python3 -m venv "${python_tools%/bin}"
  "$python_tools/pip" install -q --disable-pip-version-check -r tests/requirements.txt ./client
}

# Packs the engine's wheel from what has been built in `build`, and installs it into build/python.
install_python_engine() {
  PIXELTRACK_BUILD=$PWD/build "$python_tools/pip" install -q --disable-pip-version-check --no-build-isolation ./bindings
}

# Installs NVIDIA's perf_analyzer into build/perf_analyzer, where tests/deploy looks for it.
install_perf_analyzer() {
  [[ -x build/perf_analyzer/bin/perf_analyzer ]] ||
    "$python_tools/pip" install -q --disable-pip-version-check --no-deps --target build/perf_analyzer \
      -r tests/deploy/perf-analyzer-requirements.txt
}

install_clang() {
  install_packages clang libclang-rt-dev llvm
}

# shellcheck disable=SC2034  # for the scripts that source this one
sanitizer_flags=("-DPIXELTRACK_SANITIZE=address,undefined" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -g1 -DNDEBUG"
  -DPIXELTRACK_BACKENDS=checked)

# configure FOLDER [CMAKE_FLAG...]. A folder that exists keeps its generator.
configure() {
  local folder=$1
  shift
  CMAKE_GENERATOR=Ninja cmake -S . -B "$folder" --log-level=WARNING "$@"
}

# build FOLDER [TARGET...]. A compiler can take 1 GiB, so memory limits the jobs as well as cores do.
build() {
  local folder=$1 jobs gibibytes
  shift
  jobs=$(nproc)
  gibibytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
  ((jobs <= gibibytes)) || jobs=$((gibibytes > 0 ? gibibytes : 1))
  cmake --build "$folder" --parallel "$jobs" --target "${@:-all}"
}

# run_ctest FOLDER [CTEST_FLAG...]
run_ctest() {
  ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
}

# start_server LOG PROGRAM [FLAG...], on free ports of loopback, or with gRPC on `listen` if that is set. Sets `server`
# to its process id, and `address`.
start_server() {
  local log=$1
  : >"$log"
  "${@:2}" --listen "${listen:-127.0.0.1:0}" --metrics 127.0.0.1:0 --health 127.0.0.1:0 2>"$log" &
  server=$!
  for _ in {1..600}; do
    # shellcheck disable=SC2034  # for the caller
    address=$(grep -oP 'listening on \K[0-9.:]+' "$log") && return
    kill -0 "$server" 2>/dev/null || break
    sleep 0.1
  done
  cat "$log" >&2
  echo "The server did not start." >&2
  return 1
}
