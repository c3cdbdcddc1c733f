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
    zlib1g-dev libcurl4-openssl-dev libcli11-dev libtomlplusplus-dev libhwy-dev libgtest-dev libgmock-dev
}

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
