# Sourced by every script. It moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Never put this on the PATH of a build: it holds a flatc that does not match Debian's headers.
VENV=${NEUTROND_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/neutrond/venv}
failed_phases=()

# phase TITLE COMMAND... runs the command and prints its time. A failure is kept for `finish`.
# Bash ignores `set -e` in here, so a function passed as COMMAND must chain its steps with &&.
phase() {
  local title=$1 start=$SECONDS verdict=ok
  shift
  echo "=== $title"
  "$@" || { verdict=FAILED; failed_phases+=("$title"); }
  echo "=== $title: $verdict in $((SECONDS - start)) s"
}

# Like `phase`, for a step without which the later ones are pointless.
required_phase() {
  local before=${#failed_phases[@]}
  phase "$@"
  ((${#failed_phases[@]} == before)) || finish
}

finish() {
  ((${#failed_phases[@]})) || exit 0
  printf 'failed: %s\n' "${failed_phases[@]}" >&2
  exit 1
}

configure() {
  [ -f "build/$1/build.ninja" ] || cmake --preset "$1"
}
