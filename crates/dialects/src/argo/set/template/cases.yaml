# Each case is a template and its result. A result that begins with ! is a part of the error.
params:
  name: Edge_One.eu
  count: 3
  account: 123456789012
  ratio: 0.25
  "on": true
  nothing: null
  regions: [eu, us, eu]
  db: {host: "a<b", port: 5432, tags: [x], empty: {}}
  # As the generator `clusters` gives it.
  metadata:
    labels: {tier: web, app.kubernetes.io/name: shop}
groups:
  - syntax: plain
    cases:
      - ["{{name}}-{{ name }}", Edge_One.eu-Edge_One.eu]
      - ["{{ .Values.x }} {{}} {{count}}", "{{ .Values.x }} {{}} {{count}}"]
      - ["{{name", "{{name"]
      - ["{{\nname}}", "{{\nname}}"]
      - ["{{name}} {{", "!not closed"]
      - ["{{{name}}}", "{{{name}}}"]
  - syntax: go
    cases:
      - ["{{.count}} {{.account}} {{.ratio}} {{.on}} {{int .account}}", 3 1.23456789012e+11 0.25 true 123456789012]
      - ["{{.missing}} {{.nothing}} {{.missing.deeper}} {{.metadata.labels.x}}", <no value> <no value> <no value> <no value>]
      - ["{{.regions}} {{.db}}", "[eu us eu] map[empty:map[] host:a<b port:5432 tags:[x]]"]
      - ['{{index .metadata.labels "app.kubernetes.io/name"}}|{{index .metadata.labels "x"}}|{{index .db "x"}}', shop||<no value>]
      - ['{{if eq (index .metadata.labels "x") ""}}none{{end}}', none]
      - ["{{range $i, $r := .regions}}{{if $i}},{{end}}{{$r}}{{else}}-{{end}}", "eu,us,eu"]
      - ['{{define "x"}}<{{.}}>{{end}}{{template "x" .name}} {{- " " -}} {{with .db}}{{.port}}{{end}}', <Edge_One.eu> 5432]
      - ['{{printf "%s-%03d" .name (int .count)}} {{len .regions}} {{and .on .name}}', Edge_One.eu-003 3 Edge_One.eu]
      - ["{{eq .count 3}}", "!incompatible types"]
      - ["{{name}}", "!no template function name"]
      - ['{{env "HOME"}}', "!no template function env"]
      - ["{{.missing | upper}}", "!upper: argument 1 is nil, not a string"]
      - ["{{if}}", '!in "{{if}}"']
      - ['{{fail "no region"}}', "!no region"]
      - ["{{.name | upper}} {{.name | lower}} {{title \"a b-c_d\"}} {{normalize .name}}", EDGE_ONE.EU edge_one.eu A B-C_d edge-one.eu]
      - ['{{slugify .name}} {{slugify 10 "one two three"}} {{slugify 10 false "one two three"}} {{slugify 2 "three"}}', edge-one-eu one-two one-two-th th]
      - ['{{trunc 4 .name}} {{trunc -2 .name}} {{trunc 99 .name}} {{substr 5 8 .name}} {{substr 5 -1 .name}}', Edge eu Edge_One.eu One One.eu]
      - ['{{trim " a "}} {{trimAll "$-" "$a-"}} {{trimPrefix "a" "aab"}} {{trimSuffix "b" "abb"}} {{nospace "a b"}}', a a ab ab ab]
      - ['{{replace "_" "-" .name}} {{repeat 2 "ab"}} {{contains "_" .name}} {{hasPrefix "E" .name}} {{hasSuffix "E" .name}}', Edge-One.eu abab true true false]
      - ['{{quote "a\"\n" .count .missing}} {{squote .on}} {{cat "a" .missing 1}} {{plural "a" "b" 2}}', "\"a\\\"\\n\" \"3\" 'true' a 1 b"]
      - ['{{indent 1 "a\nb"}}{{nindent 2 "c"}}', " a\n b\n  c"]
      - ['{{splitList "/" "a/b" | last}} {{(split "/" "a/b")._1}} {{(splitn "/" 2 "a/b/c")._1}} {{join "+" .regions}} {{sortAlpha .regions}}', "b b b/c eu+us+eu [eu eu us]"]
      - ['{{toString .count | len}} {{toStrings (list 1 .on)}} {{kindOf .count}} {{kindIs "map" .db}} {{kindOf .missing}}', "1 [1 true] float64 true invalid"]
      - ['{{regexReplaceAll "(\\w+)_" .name "${1}x"}} {{regexReplaceAllLiteral "_" .name "$1"}} {{regexMatch "^E" .name}}', EdgexOne.eu Edge$1One.eu true]
      - ['{{regexFind "[A-Z]" .name}} {{regexFindAll "[A-Z]" .name -1}} {{regexSplit "[_.]" .name 2}} {{regexQuoteMeta "a.b-c"}}', 'E [E O] [Edge One.eu] a\.b-c']
      - ['{{base "a/b/"}} {{dir "a/b/c"}} {{dir "c"}} {{clean "a/../../b//c"}} {{ext "a.b/c.d"}} {{isAbs "/a"}}', b a/b . ../b/c .d true]
      - ['{{default "x" .missing}} {{.name | default "x"}} {{default 1 0}} {{coalesce .nothing "" "c"}} {{ternary "a" "b" .on}} {{empty .db.empty}}', x Edge_One.eu 1 c a true]
      - ['{{all 1 ""}} {{any 0 "a"}} {{deepEqual (list 1) (list 1)}} {{deepCopy .regions}}', "false true true [eu us eu]"]
      - ['{{first .regions}} {{rest .regions}} {{initial .regions}} {{uniq .regions}} {{without .regions "eu"}} {{has "us" .regions}}', "eu [us eu] [eu us] [eu us] [us] true"]
      - ['{{append (list 1) 2}} {{prepend (list 1) 2}} {{concat (list 1) (list 2)}} {{reverse (list 1 2)}} {{compact (list 0 "a")}} {{slice .regions 1}}', "[1 2] [2 1] [1 2] [2 1] [a] [us eu]"]
      - ["{{until 3}} {{until 0}} {{untilStep 5 0 -2}}", "[0 1 2] [] [5 3 1]"]
      - ['{{get .db "x"}}|{{hasKey .db "host"}} {{keys .db | sortAlpha}} {{values (dict "a" 1)}} {{pick .db "port"}} {{omit (dict "a" 1 "b") "a"}}', "|true [empty host port tags] [1] map[port:5432] map[b:]"]
      - ['{{dig "db" "port" 1 .}} {{dig "db" "x" "y" 1 .}} {{pluck "port" .db (dict)}}', "5432 1 [5432]"]
      - ['{{merge (dict "a" "" "b" 1 "c" (dict "d" 1)) (dict "a" 2 "b" 2 "c" (dict "e" 2))}}', "map[a:2 b:1 c:map[d:1 e:2]]"]
      - ['{{mergeOverwrite (dict "a" 1 "b" 1 "c" (dict "d" 1)) (dict "a" "" "c" (dict "e" 2))}}', "map[a: b:1 c:map[d:1 e:2]]"]
      - ['{{add .count "4" 1}} {{sub 1 3}} {{mul 2 .count}} {{div 7 2}} {{mod 7 2}} {{max 1 5}} {{min 1 5}} {{add1 .count}}', 8 -2 6 3 1 5 1 4]
      - ['{{int "010"}} {{int "x"}} {{int "2.0"}} {{atoi "010"}} {{float64 "1.5"}} {{floor .ratio}} {{ceil .ratio}}', 8 0 2 10 1.5 0 1]
      - ["{{div 1 0}}", "!divides by zero"]
      - ['{{semverCompare ">=1.28" "v1.30.2"}} {{semverCompare "^2" "1.9"}}', true false]
      - ['{{b64enc "ab"}} {{b64dec "YWI="}} {{sha1sum "a" | trunc 8}} {{sha256sum "a" | trunc 8}} {{sha512sum "a" | trunc 8}} {{adler32sum "ab"}}', YWI= ab 86f7e437 ca978112 1f40fc92 19267780]
      - ["{{toJson .db}} {{toRawJson .db.host}} {{toPrettyJson .db.tags}}", "{\"empty\":{},\"host\":\"a\\u003cb\",\"port\":5432,\"tags\":[\"x\"]} \"a<b\" [\n  \"x\"\n]"]
      - ['{{toYaml .db}}|{{toYaml "yes"}}|{{toYaml .account}}|{{toYaml .nothing}}', "empty: {}\nhost: a<b\nport: 5432\ntags:\n- x|\"yes\"|123456789012|null"]
      - ['{{(fromYaml "a: [1]").a}} {{fromYamlArray "- b"}} {{(fromJson "{\"c\": 2}").c}}', "[1] [b] 2"]
  - syntax: go
    options: [missingkey=error]
    cases:
      - ["{{.missing}}", "!no entry for key: missing"]
      - ['{{default "x" .metadata.labels.x}}', "!no entry for key: x"]
      - ['{{index .metadata.labels "x" | default "y"}}', "y"]
  - syntax: go
    options: [missingkey=zero]
    cases:
      - ["{{.missing}}|{{.metadata.labels.x}}|{{$.metadata.labels.tier | upper}}|{{(.db).port}}", <no value>||WEB|5432]
  # Argo CD would run these, some of them for ever.
  - syntax: go
    cases:
      - ["{{now}}", "!no template function now"]
      - ['{{$_ := set .db "a" 1}}', "!no template function set"]
      - ['{{$_ := merge .db (dict "a" 1)}}', "!use its result"]
      - ['{{repeat 9999999999 "a"}}', "!longer than 1 MiB"]
      - ["{{until 9999999999}}", "!longer than 1 MiB"]
      - ['{{$x := "a"}}{{range 99}}{{$x = print $x $x}}{{end}}', "!longer than 1 MiB"]
      - ['{{$x := repeat 99999 "a"}}{{range 99}}{{$x}}{{end}}', "!longer than 1 MiB"]
      - ['{{$x := repeat 99999 "a"}}{{replace "a" $x $x}}', "!longer than 1 MiB"]
      - ["{{$x := list}}{{range 99}}{{$x = list $x $x}}{{end}}", "!larger than 8 MiB"]
      - ["{{$x := list}}{{range 999}}{{$x = list $x}}{{end}}", "!deeper than 100"]
      - ['{{define "a"}}{{template "a"}}{{end}}{{template "a"}}', "!recursion"]
      - ['{{$x := repeat 999999 "a"}}{{range 9999}}{{$x = or $x}}{{end}}{{range 999999999}}{{end}}', "!too many steps"]
