# What the stand-ins for the vendors' programs share. Each behaves as the variable MODE says.
set -eu
printf '%s\n' "$@" >"$WORK/arguments"

refuse() {
  echo "stand-in: $1" | tee "$WORK/refusal"
  exit 64
}

make_image() {
  mkdir -p "$(dirname "$1")"
  cp "$IMAGE" "$1"
}

# Never ends, and leaves a child that ignores TERM.
hang() {
  sh -c 'trap "" TERM; echo $$ >"$WORK/child.tmp"; mv "$WORK/child.tmp" "$WORK/child"; exec sleep 600' &
  wait
}

[ "$MODE" != hang ] || hang
[ "$MODE" != silent ] || exit 0
