# shellcheck shell=bash
# One function per language: its formatter's check and its linter, over all code in the working
# directory, tests included. Needs tools.sh.

python_tools=(ruff==0.17.8 mypy==2.4.1 mypy-protobuf==5.1.0 types-grpcio==1.86.1.20261226)
# The last release that runs on Java 17.
java_formatter=com.google.googlejavaformat:google-java-format:1.28.0

# sources FIND_TEST...
sources() {
  find . \( -name .git -o -name .venv -o -name target -o -name bailee-data \
    -o -path ./examples/python-grpc/bailee \) -prune \
    -o -type f \( "$@" \) -print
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
  local venv=${cache:?}/python-lint stubs=$CARGO_TARGET_DIR/python-stubs files
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  # mypy reads the types of what the code imports.
  "$venv/bin/pip" install --quiet --disable-pip-version-check "${python_tools[@]}" \
    --requirement examples/python/requirements.txt --requirement examples/python-grpc/requirements.txt
  mkdir -p "$stubs"
  PATH=$venv/bin:$PATH python -m grpc_tools.protoc -I proto --mypy_out="quiet:$stubs" \
    --mypy_grpc_out="quiet:$stubs" proto/bailee/v1/*.proto
  "$venv/bin/ruff" format --no-cache --diff .
  "$venv/bin/ruff" check --no-cache .
  mapfile -t files < <(sources -name '*.py')
  MYPYPATH=$stubs "$venv/bin/mypy" --strict --cache-dir "$CARGO_TARGET_DIR/mypy" "${files[@]}"
}

# The newest Go that any module asks for.
go_version() {
  sources -name go.mod | xargs -d '\n' sed -n 's/^go //p' | sort --version-sort | tail -n 1
}

lint_go() {
  local module unformatted
  for module in $(folders_with go.mod); do
    unformatted=$(gofmt -l "$module")
    [[ -z $unformatted ]] || die "gofmt would change: $unformatted"
    go -C "$module" vet ./...
  done
}

# java_classpath [--only] [MAVEN_COORDINATE...]; without --only, the stock Kafka client is added.
java_classpath() { cargo run --quiet --locked --package bailee-rig --bin java-classpath -- "$@"; }

google_java_format() {
  local classpath
  classpath=$(java_classpath --only "$java_formatter")
  java --add-exports=jdk.compiler/com.sun.tools.javac.{api,code,file,parser,tree,util}=ALL-UNNAMED \
    -cp "$classpath" com.google.googlejavaformat.java.Main "$@"
}

# Maven compiles a project that has its layout. Any other folder gets the stock Kafka client, and
# what its dependencies.txt lists.
lint_java() {
  local files classpath folder dependencies
  mapfile -t files < <(sources -name '*.java')
  google_java_format --dry-run --set-exit-if-changed "${files[@]}" ||
    die "google-java-format would change the files above"
  for folder in $(folders_with '*.java' | sed 's|/src/main/java.*||' | sort -u); do
    if [[ -d $folder/src/main/java ]]; then
      # Maven would skip classes that an earlier build compiled, warnings and all.
      rm -rf "$folder/target/classes"
      mvn --batch-mode --file "$folder" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        -Dmaven.compiler.failOnWarning compile
    else
      dependencies=()
      [[ ! -f $folder/dependencies.txt ]] || mapfile -t dependencies <"$folder/dependencies.txt"
      classpath=$(java_classpath "${dependencies[@]}")
      javac --release 17 -encoding UTF-8 -Xlint:all -Werror -cp "$classpath" \
        -d "$CARGO_TARGET_DIR/javac" "$folder"/*.java
    fi
  done
}

lint_rust() {
  if have rustup && ! { cargo fmt --version && cargo clippy --version; } &>/dev/null; then
    rustup component add rustfmt clippy
  fi
  cargo fmt --all --check
  cargo clippy --locked --workspace --all-targets -- -D warnings
}
