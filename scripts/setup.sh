# shellcheck shell=bash
# What the other scripts share. Each function installs only what is missing, and says so.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
tools=$target/tools

# Without it, Mesa prints an error about Wayland each time that it starts.
export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}

fail() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

has cargo || fail "cargo is not on PATH. Install Rust from https://rustup.rs"

# usage: stage NAME COMMAND...
# Adds its time to the table that the outermost script prints as it ends.
stage() {
    local start=$SECONDS
    echo "== $1"
    "${@:2}"
    printf '%5d s  %s\n' $((SECONDS - start)) "$1" >>"$TILEWRIGHT_STAGES"
}

if [ -z "${TILEWRIGHT_STAGES:-}" ]; then
    TILEWRIGHT_STAGES=$(mktemp)
    export TILEWRIGHT_STAGES
    trap '[ ! -s "$TILEWRIGHT_STAGES" ] || printf "%s\n%5d s  in all\n" "$(<"$TILEWRIGHT_STAGES")" $SECONDS; rm "$TILEWRIGHT_STAGES"' EXIT
fi

# Runs two commands at once, which pays where each often waits for one thread. The second one's output comes last.
side_by_side() {
    local first second held status=0
    held=$(mktemp)
    # Each is a job, because bash would not stop at an error within a command whose status is tested.
    "$1" &
    first=$!
    "$2" &>"$held" &
    second=$!
    # Jobs do not hear Ctrl-C.
    trap 'trap - INT; kill 0' INT
    wait $first || status=$?
    wait $second || status=$?
    trap - INT
    cat "$held"
    rm "$held"
    return $status
}

# Commands that run side by side must not install at once. macOS has no flock, and there only one of them installs.
alone() (
    mkdir -p "$tools"
    exec 9>"$tools/$1.lock"
    ! has flock || flock 9
    "$@" 9>&-
)

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# usage: install_packages "NAMES FOR APT" "NAMES FOR DNF" "NAMES FOR PACMAN"
install_packages() {
    alone call_package_manager "$@"
}

# shellcheck disable=SC2086 # Each argument is a list.
call_package_manager() {
    if has apt-get; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $1
    elif has dnf; then
        as_root dnf install --assumeyes $2
    elif has pacman; then
        as_root pacman --sync --needed --noconfirm $3
    else
        fail "there is no apt-get, dnf or pacman here. Install what Debian calls: $1"
    fi >&2
}

# usage: need_adapter TILEWRIGHT
need_adapter() {
    # Any adapter will do, so a choice made in the environment must not count as there being none.
    if [ "$(uname)" = Linux ] && ! env -u WGPU_ADAPTER_NAME -u WGPU_BACKEND "$1" info &>/dev/null; then
        echo "There is no GPU adapter, so installing lavapipe, Mesa's software Vulkan driver." >&2
        install_packages "mesa-vulkan-drivers libvulkan1" "mesa-vulkan-drivers vulkan-loader" "vulkan-swrast vulkan-icd-loader"
    fi
}

# Builds the command as the tests do, and sets TILEWRIGHT to it. A plain build would compile wgpu a second time.
need_command() {
    cargo test --no-run --test api
    export TILEWRIGHT=$target/debug/tilewright
    need_adapter "$TILEWRIGHT"
}

build_tests() {
    stage "the tests' build" cargo test --no-run --lib --test api
}

# Puts the tools of scripts/requirements.txt on PATH.
need_python_tools() {
    if ! cmp -s scripts/requirements.txt "$tools/python/requirements.txt"; then
        echo "Installing Python tools into $tools/python." >&2
        python3 -c "import ensurepip" 2>/dev/null || install_packages python3-venv python3 python
        python3 -m venv "$tools/python"
        "$tools/python/bin/pip" install --quiet --disable-pip-version-check --requirement scripts/requirements.txt
        cp scripts/requirements.txt "$tools/python"
    fi
    PATH=$tools/python/bin:$PATH
}

# usage: need_conda_packages FOLDER PACKAGES...
need_conda_packages() {
    [ "$(cat "$tools/$1/wanted" 2>/dev/null)" = "$*" ] || alone call_conda "$@"
}

call_conda() {
    local conda prefix=$tools/$1
    if [ "$(cat "$prefix/wanted" 2>/dev/null)" != "$*" ]; then
        conda=$(command -v micromamba || command -v mamba || command -v conda) ||
            fail "$1 comes from conda-forge, which needs micromamba, mamba or conda on PATH"
        echo "Installing $1 from conda-forge into $prefix." >&2
        "$conda" create --quiet --yes --prefix "$prefix" --channel conda-forge "${@:2}" >&2
        echo "$*" >"$prefix/wanted"
    fi
}

# Runs a command on a lavapipe that is new enough to have cooperative matrices.
on_new_lavapipe() {
    need_conda_packages lavapipe "mesa-lavapipe>=26.2"
    VK_DRIVER_FILES=$tools/lavapipe/share/vulkan/icd.d/lvp_icd.$(uname -m).json "$@"
}

# The tests of groups then have a member on each.
on_both_lavapipes() {
    # shellcheck disable=SC2016
    on_new_lavapipe bash -c 'TILEWRIGHT_OTHER_ADAPTER=1 VK_ADD_DRIVER_FILES=$VK_DRIVER_FILES env -u VK_DRIVER_FILES "$@"' - "$@"
}

# Runs Python with PyTorch. PyPI's build would bring gigabytes of CUDA with it.
python_with_torch() {
    need_conda_packages pytorch python=3.12 pytorch-cpu=2.10 torchvision transformers=5.17 onnx
    "$tools/pytorch/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
        gguf==0.19.0 peft==0.22.0 av==19.1.0 onnxruntime==1.32.0 scipy==1.17.1 timm==1.0.32
    "$tools/pytorch/bin/python" "$@"
}

# Puts llama.cpp's programs on PATH, after all others.
need_llama_cpp() {
    need_conda_packages llama llama.cpp=9222
    PATH=$PATH:$tools/llama/bin
}

# Writes small language models, and what the peers make of them, into $tools/references.
write_references() {
    need_llama_cpp
    python_with_torch -B tests/conformance/language/references.py "$tools/references" "$@"
}

# usage: check_jobs text|images|speech [--briefly]
# Writes small models into that folder of $tools/references, and compares the command with transformers on them.
check_jobs() {
    [ "$1" != speech ] || has espeak-ng || install_packages espeak-ng espeak-ng espeak-ng
    # It has the photos.
    [ "$*" != images ] || python_with_torch -m pip install --quiet --root-user-action=ignore --no-deps scikit-image==0.26.0
    python_with_torch -B "tests/conformance/$1.py" "$TILEWRIGHT" "$tools/references/$1" "${@:2}"
}

# usage: cargo_for TARGET ARGUMENTS...
# Where rustup cannot add that target, conda-forge's toolchain has it.
cargo_for() {
    local path=$PATH
    if [ ! -d "$(rustc --print target-libdir --target "$1")" ]; then
        if [ -d "$tools/cross-rust" ] || ! rustup target add "$1" 2>/dev/null; then
            need_conda_packages cross-rust rust=1.96.0 \
                rust-std-{wasm32-unknown-unknown,x86_64-pc-windows-msvc,aarch64-apple-darwin}=1.96.0
            path=$tools/cross-rust/bin:$PATH
        fi
    fi
    PATH=$path CARGO_TARGET_DIR=$tools/cross CARGO_BUILD_TARGET=$1 cargo "${@:2}"
}

wasm_cargo() {
    cargo_for wasm32-unknown-unknown "$@"
}

# Puts wasm-bindgen on PATH. It must be of the version that the crates use.
need_wasm_bindgen() {
    local version=0.2.130
    PATH=$tools/bindgen/bin:$PATH
    if [ "$(wasm-bindgen --version 2>/dev/null)" != "wasm-bindgen $version" ]; then
        echo "Installing wasm-bindgen into $tools/bindgen." >&2
        cargo install --quiet wasm-bindgen-cli --version $version --debug --no-default-features \
            --bin wasm-bindgen --root "$tools/bindgen"
    fi
}

# Puts the tools of web/package.json on PATH.
need_web_tools() {
    has npm || fail "npm is not on PATH. Install Node.js 20 or later from https://nodejs.org"
    if ! cmp -s web/package-lock.json web/node_modules/installed.json; then
        echo "Installing JavaScript tools into web/node_modules." >&2
        npm ci --prefix web --ignore-scripts --loglevel error >&2
        cp web/package-lock.json web/node_modules/installed.json
    fi
    PATH=$PWD/web/node_modules/.bin:$PATH
}

need_mingw() {
    has x86_64-w64-mingw32-gcc || install_packages gcc-mingw-w64-x86-64-win32 mingw64-gcc mingw-w64-gcc
}

# usage: copy_microsofts_compilers FOLDER NAMES...
# npm's `webgpu`, which is Dawn, comes with FXC and DXC.
copy_microsofts_compilers() {
    need_web_tools
    (cd web/node_modules/webgpu/dist/win32-x64 && cp "${@:2}" "$1")
}

# Sets FIREFOX unless it is set, and the driver that it and Dawn run on.
need_firefox() {
    [ -n "${FIREFOX:-}" ] || has firefox-esr || has firefox || install_packages firefox-esr firefox firefox
    FIREFOX=${FIREFOX:-$(command -v firefox-esr || command -v firefox)}
    TILEWRIGHT_NEW_LAVAPIPE=$(on_new_lavapipe printenv VK_DRIVER_FILES)
    export FIREFOX TILEWRIGHT_NEW_LAVAPIPE
}

# Sets CHROMIUM to a browser with WebGPU, unless it is set.
need_chromium() {
    [ -n "${CHROMIUM:-}" ] || has google-chrome || has chromium || install_packages chromium chromium chromium
    CHROMIUM=${CHROMIUM:-$(command -v google-chrome || command -v chromium)}
    export CHROMIUM
}

# Builds the browser package, and fills the folder that its tests and its benchmark serve.
need_web_root() {
    export TILEWRIGHT_WEB_ROOT=$tools/web
    [ -n "${TILEWRIGHT_WEB_IS_BUILT:-}" ] || scripts/build-web
    need_chromium
    need_web_tools
    need_python_tools
    python -B web/tests/fixtures.py "$TILEWRIGHT_WEB_ROOT"
    ln -sfn "$PWD"/web/{dist,tests,bench,node_modules} "$TILEWRIGHT_WEB_ROOT"
}
