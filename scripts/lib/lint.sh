# shellcheck shell=bash
# One function per language: its formatter's check and its linter, over all code in the working
# directory, tests included. Needs tools.sh.

ruff_version=0.17.8
# The last release that runs on Java 17.
java_formatter=com.google.googlejavaformat:google-java-format:1.28.0

# sources FIND_TEST...
sources() {
  find . \( -name .git -o -name target -o -name bailee-data \) -prune -o -type f \( "$@" \) -print
}

# folders_with NAME_PATTERN
folders_with() { sources -name "$1" | sed 's|/[^/]*$||' | sort -u; }

lint_shell() {
  need_command shellcheck shellcheck
  need_command shfmt shfmt
  local scripts
  mapfile -t scripts < <(sources -name '*.sh' -o -perm -u+x | xargs -d '\n' shfmt -f)
  shfmt -d -i 2 -ci "${scripts[@]}"
  shellcheck --external-sources "${scripts[@]}"
}

lint_python() {
  local venv=${cache:?}/ruff-$ruff_version
  if [[ ! -x $venv/bin/ruff ]]; then
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "ruff==$ruff_version"
  fi
  "$venv/bin/ruff" format --no-cache --diff .
  "$venv/bin/ruff" check --no-cache .
}

lint_go() {
  local module unformatted
  for module in $(folders_with go.mod); do
    unformatted=$(gofmt -l "$module")
    [[ -z $unformatted ]] || die "gofmt would change: $unformatted"
    go -C "$module" vet ./...
  done
}

# java_classpath [MAVEN_COORDINATE...]; by default, the stock Kafka client's.
java_classpath() { cargo run --quiet --locked --package bailee-rig --bin java-classpath -- "$@"; }

google_java_format() {
  local classpath
  classpath=$(java_classpath "$java_formatter")
  java --add-exports=jdk.compiler/com.sun.tools.javac.{api,code,file,parser,tree,util}=ALL-UNNAMED \
    -cp "$classpath" com.google.googlejavaformat.java.Main "$@"
}

lint_java() {
  local classpath folder
  classpath=$(java_classpath)
  for folder in $(folders_with '*.java'); do
    google_java_format --dry-run --set-exit-if-changed "$folder"/*.java ||
      die "google-java-format would change the files above"
    javac --release 17 -encoding UTF-8 -Xlint:all -Werror -cp "$classpath" \
      -d "$CARGO_TARGET_DIR/javac" "$folder"/*.java
  done
}

lint_rust() {
  if have rustup && ! { cargo fmt --version && cargo clippy --version; } &>/dev/null; then
    rustup component add rustfmt clippy
  fi
  cargo fmt --all --check
  cargo clippy --locked --workspace --all-targets -- -D warnings
}
