//! Makes up bases, overlays, components and patches from a seed.
//!
//! Names and values come from small sets, so that things collide, and lean towards what YAML
//! readers disagree about.

use serde_json::{Value, json};

/// Each string in a generated document is YAML as it stands; `BLOCK` marks a block scalar's lines.
const VALUES: [&str; 36] = [
    "a",
    "b",
    "'b'",
    "\"3\"",
    "3",
    "1000000",
    "0644",
    "1.0",
    "1e3",
    "true",
    "\"true\"",
    "yes",
    "\"no\"",
    "null",
    "~",
    "",
    "''",
    "2001-01-01",
    "\"12:30\"",
    "'a: b'",
    "\"tab\\there\"",
    "é😀",
    "$(V)",
    "x-$(V)-$$",
    "<a&b>",
    "!!str 5",
    "\" padded \"",
    "9007199254740993",
    "|BLOCKoneBLOCK  two",
    "|-BLOCKk: v # cBLOCKl: [1]",
    ">BLOCKoneBLOCK  twoBLOCKthree",
    ">-BLOCKfoldBLOCKed",
    "|+BLOCKkeepBLOCK",
    "'{\"k\": \"v\", \"l\": [1]}'",
    "a sentence that is long enough to be folded by the printer when it passes column eighty of a line",
    "\"quoted,  with two spaces and an escape\\t, and long enough to be folded   by the printer at column eighty\"",
];
const NAMES: [&str; 3] = ["web", "db", "web-2"];
const KEYS: [&str; 4] = ["app", "tier", "a.b/c", "k10"];
const TYPES: [(&str, &str); 9] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("v1", "Service"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("example.com/v1", "Widget"),
];

pub struct Maker {
    state: u64,
    /// The type and metadata of each object so far, for patches to aim at.
    known: Vec<(&'static str, &'static str, Value)>,
    files: Vec<(String, String)>,
}

/// The files of one case. Its root is the directory `top`.
pub fn files(seed: u64) -> Vec<(String, String)> {
    let mut maker = Maker {
        state: seed,
        known: Vec::new(),
        files: Vec::new(),
    };
    let mut bases = vec!["../base"];
    maker.directory("base", "Kustomization", &[], 5);
    if maker.one_in(3) {
        maker.directory("middle", "Kustomization", &bases, 1);
        bases = vec!["../middle"];
    }
    maker.directory("top", "Kustomization", &bases, 1);
    maker.files
}

impl Maker {
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> Value) -> Value {
        (0..=self.below(most)).map(|_| item(self)).collect()
    }

    /// Drops each field but the first `kept` with a chance of one in two.
    fn some_of(&mut self, kept: usize, mut value: Value) -> Value {
        let mut index = 0;
        value.as_object_mut().unwrap().retain(|_, _| {
            index += 1;
            index <= kept || self.one_in(2)
        });
        value
    }

    fn pairs(&mut self, values: &[&str]) -> Value {
        (0..=self.below(2))
            .map(|_| (self.pick(&KEYS), self.pick(values)))
            .collect()
    }

    fn strings(&mut self) -> Value {
        self.pairs(&["a", "b", "\"3\"", "\"yes\"", "''"])
    }

    fn pod(&mut self) -> Value {
        let containers = self.list(2, |m| {
            let env = m.list(3, |m| json!({"name": m.pick(&["A", "B", "C"]), "value": m.pick(&VALUES)}));
            let ports = m.list(2, |m| {
                let port = json!({"containerPort": m.pick(&["80", "53"]), "protocol": m.pick(&["TCP", "UDP"]), "name": m.pick(&NAMES)});
                m.some_of(1, port)
            });
            let image = m.pick(&["nginx", "nginx:1", "r.io:5000/nginx:1@sha256:ab", "nginx-2"]);
            let from = json!([{m.pick(&["configMapRef", "secretRef"]): {"name": m.pick(&NAMES)}}]);
            let container = json!({"name": m.pick(&NAMES), "image": image, "env": env, "ports": ports, "envFrom": from, "args": ["$(V)", m.pick(&["a", "'1'"])]});
            m.some_of(1, container)
        });
        let volumes = self.list(
            2,
            |m| json!({"name": m.pick(&NAMES), "configMap": {"name": m.pick(&NAMES)}}),
        );
        let pod = json!({"containers": containers, "volumes": volumes, "serviceAccountName": self.pick(&NAMES), "initContainers": self.pick(&["", "null", "[]"])});
        self.some_of(1, pod)
    }

    fn object(&mut self, api_version: &str, kind: &str, mut metadata: Value) -> Value {
        let extra = json!({"labels": self.pairs(&VALUES[..14]), "annotations": self.pairs(&VALUES), "finalizers": self.list(2, |m| m.pick(&NAMES).into())});
        metadata
            .as_object_mut()
            .unwrap()
            .append(self.some_of(0, extra).as_object_mut().unwrap());
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        match kind {
            "Deployment" | "StatefulSet" | "Widget" => {
                let template = json!({"spec": self.pod(), "metadata": {"labels": self.strings()}});
                let spec = json!({"template": self.some_of(1, template), "replicas": self.pick(&["1", "\"2\"", ""]), "serviceName": self.pick(&NAMES)});
                object["spec"] = self.some_of(1, spec);
            }
            "Service" => {
                let ports = self.list(3, |m| {
                    let port = json!({"port": m.pick(&["80", "53"]), "protocol": m.pick(&["TCP", "UDP"]), "targetPort": m.pick(&["1", "http"])});
                    m.some_of(1, port)
                });
                object["spec"] = json!({"ports": ports, "selector": self.strings()});
            }
            "ConfigMap" | "Secret" => object["data"] = self.pairs(&VALUES),
            "RoleBinding" => {
                object["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": self.pick(&NAMES)});
                object["subjects"] = self.list(2, |m| {
                    let subject = json!({"kind": "ServiceAccount", "name": m.pick(&["web", "db", "default"]), "namespace": m.pick(&["one", "two", "default"])});
                    m.some_of(2, subject)
                });
            }
            "ClusterRole" => object["rules"] = json!([{"resourceNames": [self.pick(&NAMES)]}]),
            _ => {}
        }
        object
    }

    fn known(&mut self) -> (&'static str, &'static str, Value) {
        let at = self.below(self.known.len());
        self.known[at].clone()
    }

    fn selector(&mut self) -> Value {
        let (_, kind, metadata) = self.known();
        match self.below(6) {
            0 => json!({"kind": kind}),
            1 => {
                json!({"kind": kind, "name": "web.*", "namespace": self.pick(&["one", "default", "one|two"])})
            }
            2 => {
                json!({"kind": kind, "labelSelector": self.pick(&["app", "'!tier'", "app=a", "'app in (a,b)'"])})
            }
            _ => json!({"kind": kind, "name": metadata["name"]}),
        }
    }

    /// Scatters nulls and directives over a patch.
    fn spice(&mut self, value: &mut Value) {
        match value {
            Value::Object(map) => {
                for (_, child) in map
                    .iter_mut()
                    .filter(|(key, _)| !["apiVersion", "kind", "name"].contains(&key.as_str()))
                {
                    self.spice(child);
                }
                if self.one_in(14) {
                    map.insert(
                        "$patch".into(),
                        self.pick(&["delete", "replace", "merge"]).into(),
                    );
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.spice(item));
                if self.one_in(12) {
                    items.push(json!({"$patch": self.pick(&["delete", "replace"])}));
                }
            }
            _ if self.one_in(30) => *value = "null".into(),
            _ => {}
        }
    }

    fn merge_patch(&mut self, directory: &str) -> String {
        let (api_version, kind, metadata) = self.known();
        let mut patch = self.object(api_version, kind, metadata);
        self.spice(&mut patch);
        self.write(directory, &[patch])
    }

    fn json_patch(&mut self, directory: &str) -> String {
        let operations = self.list(2, |m| {
            let path = m.pick(&["/extra", "/extra", "/metadata/annotations/a.b~1c", "/metadata/annotations", "/metadata/finalizers"]);
            match m.below(10) {
                0 => json!({"op": "replace", "path": "/metadata/name", "value": m.pick(&["renamed", "db"])}),
                1 => json!({"op": m.pick(&["copy", "move"]), "from": "/metadata/annotations", "path": "/copied"}),
                2 => json!({"op": "remove", "path": path}),
                _ if path.ends_with("annotations") => json!({"op": "add", "path": path, "value": m.pairs(&VALUES)}),
                _ if path.ends_with("finalizers") => json!({"op": "add", "path": path, "value": ["x"]}),
                _ => json!({"op": m.pick(&["add", "replace"]), "path": path, "value": m.pick(&VALUES)}),
            }
        });
        self.write(directory, &[operations])
    }

    fn patch(&mut self, directory: &str) -> Value {
        match self.below(6) {
            0 | 1 => json!({"path": self.json_patch(directory), "target": self.selector()}),
            2 => {
                json!({"path": self.merge_patch(directory), "target": self.selector(), "options": {"allowNameChange": self.pick(&["true", "false"])}})
            }
            _ => json!({"path": self.merge_patch(directory)}),
        }
    }

    fn replacement(&mut self) -> Value {
        let (_, kind, metadata) = self.known();
        let source = json!({"kind": kind, "name": metadata["name"], "fieldPath": self.pick(&["metadata.name", "kind", "apiVersion"])});
        let path = self.pick(&[
            "metadata.labels.app",
            "'metadata.annotations.[a.b/c]'",
            "metadata.name",
            "spec.replicas",
            "data.app",
            "data.tier.k",
            "spec.template.metadata.labels.tier",
            "'spec.template.spec.containers.[name=web].image'",
            "'spec.more.0.x'",
        ]);
        let options =
            json!({"create": "true", "delimiter": "'-'", "index": self.pick(&["-1", "0", "5"])});
        let target = json!({"select": self.selector(), "fieldPaths": [path], "options": self.some_of(1, options), "reject": [{"name": "db"}]});
        json!({"source": source, "targets": [self.some_of(3, target)]})
    }

    fn generator(&mut self, kind: &'static str) -> Value {
        let name = self.pick(&NAMES);
        let literal = format!(
            "{}={}",
            self.pick(&KEYS),
            self.pick(&["a", "3", "\"q\"", "<é>", "", VALUES[34]])
        );
        let options = json!({"labels": self.strings(), "annotations": self.strings(), "disableNameSuffixHash": self.pick(&["true", "false"])});
        let mut generator = json!({"name": name, "literals": [format!("'{literal}'")], "options": self.some_of(0, options)});
        match self
            .known
            .iter()
            .find(|(_, known, metadata)| *known == kind && metadata["name"] == name)
        {
            Some((_, _, metadata)) => {
                generator["namespace"] = metadata.get("namespace").cloned().unwrap_or("''".into());
                generator["behavior"] = self.pick(&["merge", "replace"]).into();
            }
            None => self.known.push(("v1", kind, json!({"name": name}))),
        }
        json!([generator])
    }

    fn directory(&mut self, directory: &str, kind: &str, bases: &[&str], most_objects: usize) {
        let mut objects = Vec::new();
        for _ in 0..=self.below(most_objects) {
            let (api_version, kind) = if self.one_in(3) {
                TYPES[0]
            } else {
                self.pick(&TYPES)
            };
            let metadata =
                json!({"name": self.pick(&NAMES), "namespace": self.pick(&["one", "two"])});
            let metadata = self.some_of(1, metadata);
            if !self
                .known
                .iter()
                .any(|known| known.1 == kind && known.2["name"] == metadata["name"])
            {
                self.known.push((api_version, kind, metadata.clone()));
                objects.push(self.object(api_version, kind, metadata));
            }
        }
        if self.one_in(10) {
            objects = vec![
                json!({"apiVersion": "v1", "kind": self.pick(&["List", "WidgetList"]), "items": objects}),
            ];
        }
        let mut file = json!({"kind": kind, "resources": bases});
        file["resources"]
            .as_array_mut()
            .unwrap()
            .push(self.write(directory, &objects).into());
        let mut chosen: Vec<usize> = (0..self.below(6)).map(|_| self.below(19)).collect();
        chosen.sort_unstable();
        chosen.dedup();
        for choice in chosen {
            let (field, value) = self.field(choice, directory);
            file[field] = value;
        }
        let text = self.print(&file, 0);
        self.files
            .push((format!("{directory}/kustomization.yaml"), text));
    }

    fn field(&mut self, choice: usize, directory: &str) -> (&'static str, Value) {
        match choice {
            0 => ("configMapGenerator", self.generator("ConfigMap")),
            1 => ("secretGenerator", self.generator("Secret")),
            2 if directory == "top" => {
                self.directory("part", "Component", &[], 1);
                ("components", json!(["../part"]))
            }
            3 => ("patchesStrategicMerge", json!([self.merge_patch(directory)])),
            4 => ("namespace", self.pick(&["one", "three"]).into()),
            5 => ("namePrefix", self.pick(&["p-", "q-"]).into()),
            6 => ("nameSuffix", "'-s'".into()),
            7 => ("commonLabels", self.strings()),
            8 => ("commonAnnotations", self.strings()),
            9 => {
                let labels = json!({"pairs": self.strings(), "includeSelectors": "true", "includeTemplates": "true"});
                ("labels", json!([self.some_of(1, labels)]))
            }
            10 => ("images", self.list(2, |m| {
                let image = json!({"name": m.pick(&["nginx", "r.io:5000/nginx", "nginx.*"]), "newName": m.pick(&["nginx", "other"]), "newTag": "'2'", "digest": "'sha256:cd'", "tagSuffix": "'-x'"});
                m.some_of(1, image)
            })),
            11 => ("replacements", self.list(2, Self::replacement)),
            12 => {
                let (_, kind, metadata) = self.known();
                match kind {
                    "Deployment" | "StatefulSet" => ("replicas", json!([{"name": metadata["name"], "count": "4"}])),
                    _ => ("patchesJson6902", json!([{"path": self.json_patch(directory), "target": {"kind": kind, "name": metadata["name"]}}])),
                }
            }
            13 if directory == "base" => {
                let (api_version, kind, metadata) = self.known();
                ("vars", json!([{"name": "V", "objref": {"apiVersion": api_version, "kind": kind, "name": metadata["name"]}}]))
            }
            13 => ("buildMetadata", json!(["transformerAnnotations", self.pick(&["originAnnotations", "managedByLabel"])])),
            14 => ("sortOptions", json!({"order": "fifo"})),
            _ => ("patches", self.list(2, |m| m.patch(directory))),
        }
    }

    fn write(&mut self, directory: &str, documents: &[Value]) -> String {
        let name = format!("file-{}.yaml", self.files.len());
        let texts: Vec<String> = documents
            .iter()
            .map(|document| self.print(document, 0) + "\n")
            .collect();
        self.files
            .push((format!("{directory}/{name}"), texts.join("---\n")));
        name
    }

    fn print(&mut self, value: &Value, depth: usize) -> String {
        let margin = format!("\n{}", "  ".repeat(depth));
        match value {
            Value::String(text) => text.replace("BLOCK", &margin),
            _ if depth > 0
                && self.one_in(6)
                && let Some(text) = flow(value) =>
            {
                text
            }
            Value::Array(items) if !items.is_empty() => items
                .iter()
                .map(|item| format!("{margin}- {}", self.print(item, depth + 1)))
                .collect(),
            Value::Object(map) if !map.is_empty() => map
                .iter()
                .map(|(key, value)| format!("{margin}{key}: {}", self.print(value, depth + 1)))
                .collect(),
            empty => empty.to_string(),
        }
    }
}

fn flow(value: &Value) -> Option<String> {
    Some(match value {
        Value::Array(items) => format!(
            "[{}]",
            items
                .iter()
                .map(flow)
                .collect::<Option<Vec<_>>>()?
                .join(", ")
        ),
        Value::Object(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| Some(format!("{key}: {}", flow(value)?)));
            format!("{{{}}}", entries.collect::<Option<Vec<_>>>()?.join(", "))
        }
        scalar => scalar
            .as_str()
            .filter(|text| !text.contains("BLOCK"))?
            .to_owned(),
    })
}
