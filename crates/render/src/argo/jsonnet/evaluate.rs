//! Evaluates gathered Jsonnet. It reads no file, and may take any time and memory.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rsjsonnet_lang::arena::Arena;
use rsjsonnet_lang::interner::InternedStr;
use rsjsonnet_lang::program::{
    Callbacks, EvalError, EvalStackTraceItem, ImportError, NativeError, Program, Thunk, Value,
};
use rsjsonnet_lang::span::{SpanContextId, SpanId};

use super::{Fault, Reply, Request, Variable, errors};

/// Argo's evaluator allows 500 frames, and counts fewer things as one.
const MAX_STACK: usize = 2000;

/// Answers what [`Programs::jsonnet`](crate::argo::Programs::jsonnet) was given.
pub fn evaluate(request: &[u8]) -> serde_json::Result<Vec<u8>> {
    let request: Request = serde_json::from_slice(request)?;
    let arena = Arena::new();
    let mut program = Program::new(&arena);
    program.set_max_stack(MAX_STACK);
    let mut session = Session {
        request: &request,
        loaded: HashMap::new(),
        contexts: Vec::new(),
        fault: None,
    };
    serde_json::to_vec(&session.run(&mut program))
}

struct Session<'a, 'p> {
    request: &'a Request,
    loaded: HashMap<&'a str, Thunk<'p>>,
    contexts: Vec<(SpanContextId, &'a str)>,
    /// Why an import failed.
    fault: Option<Fault>,
}

impl<'a, 'p> Session<'a, 'p> {
    fn run(&mut self, program: &mut Program<'p>) -> Reply {
        let request = self.request;
        for (name, thunk) in self.bind(program, &request.external)? {
            program.add_ext_var(name, &thunk);
        }
        let arguments = self.bind(program, &request.arguments)?;
        let mut outputs = Vec::new();
        for path in &request.scripts {
            let thunk = self.load(program, path)?;
            let value =
                program
                    .eval_value(&thunk, self)
                    .and_then(|value| match value.is_function() {
                        true => program.eval_call(&thunk, &[], &arguments, self),
                        false => Ok(value),
                    });
            let json = value.and_then(|value| program.manifest_json(&value, false));
            outputs.push(json.map_err(|error| self.explain(program, path, &error))?);
        }
        Ok(outputs)
    }

    fn bind(
        &mut self,
        program: &mut Program<'p>,
        variables: &'a [Variable],
    ) -> Result<Vec<(InternedStr<'p>, Thunk<'p>)>, Fault> {
        let bound = |variable: &'a Variable| {
            let thunk = match variable.is_code {
                true => self.load(program, &variable.value)?,
                false => program.value_to_thunk(&Value::string(&variable.value)),
            };
            Ok((program.intern_str(&variable.name), thunk))
        };
        variables.iter().map(bound).collect()
    }

    fn content(&self, path: &str) -> Vec<u8> {
        let encoded = self.request.files.get(path).map(|file| &file.content);
        let decoded = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        decoded.unwrap_or_default()
    }

    fn load(&mut self, program: &mut Program<'p>, path: &'a str) -> Result<Thunk<'p>, Fault> {
        if let Some(thunk) = self.loaded.get(path) {
            return Ok(thunk.clone());
        }
        let code = self.content(path);
        let (context, _) = program.span_manager_mut().insert_source_context(code.len());
        self.contexts.push((context, path));
        let thunk = program
            .load_source(context, &code, true, path)
            .map_err(|error| {
                let (span, mut message) = errors::of_loading(&error);
                if matches!(
                    code[..],
                    [0xEF, 0xBB, 0xBF, ..] | [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [_, 0, ..]
                ) {
                    message =
                        "Jsonnet must be UTF-8 with no byte order mark; save it so".to_owned();
                }
                self.fault_at(program, [span], path, message)
            })?;
        self.loaded.insert(path, thunk.clone());
        Ok(thunk)
    }

    /// The file and the offset, unless the span is in the standard library.
    fn place(&self, program: &Program<'p>, span: SpanId) -> Option<(&'a str, usize)> {
        let (context, start, _) = program.span_manager().get_span(span);
        let (_, path) = self.contexts.iter().find(|(known, _)| *known == context)?;
        Some((path, start))
    }

    fn fault_at(
        &self,
        program: &Program<'p>,
        spans: impl IntoIterator<Item = SpanId>,
        script: &str,
        message: String,
    ) -> Fault {
        let place = spans.into_iter().find_map(|span| self.place(program, span));
        let line = place.map_or(0, |(path, offset)| {
            let before = self.content(path).into_iter().take(offset);
            before.filter(|byte| *byte == b'\n').count() as u32 + 1
        });
        Fault {
            file: place.map_or(script, |(path, _)| path).to_owned(),
            line,
            message,
        }
    }

    fn explain(&mut self, program: &Program<'p>, script: &str, error: &EvalError) -> Fault {
        let (spans, message) = errors::of_evaluating(error);
        let imported = self.fault.take();
        imported.unwrap_or_else(|| self.fault_at(program, spans, script, message))
    }

    fn target(
        &self,
        program: &Program<'p>,
        from: SpanId,
        path: &str,
    ) -> Result<&'a str, ImportError> {
        let (file, _) = self.place(program, from).ok_or(ImportError)?;
        let target = self
            .request
            .files
            .get(file)
            .and_then(|file| file.imports.get(path));
        target.map(String::as_str).ok_or(ImportError)
    }
}

impl<'p> Callbacks<'p> for Session<'_, 'p> {
    fn import(
        &mut self,
        program: &mut Program<'p>,
        from: SpanId,
        path: &str,
    ) -> Result<Thunk<'p>, ImportError> {
        let target = self.target(program, from, path)?;
        self.load(program, target).map_err(|fault| {
            self.fault = Some(fault);
            ImportError
        })
    }

    fn import_str(
        &mut self,
        program: &mut Program<'p>,
        from: SpanId,
        path: &str,
    ) -> Result<String, ImportError> {
        let content = self.import_bin(program, from, path)?;
        Ok(String::from_utf8_lossy(&content).into_owned())
    }

    fn import_bin(
        &mut self,
        program: &mut Program<'p>,
        from: SpanId,
        path: &str,
    ) -> Result<Vec<u8>, ImportError> {
        Ok(self.content(self.target(program, from, path)?))
    }

    fn trace(&mut self, _: &mut Program<'p>, _: &str, _: &[EvalStackTraceItem]) {}

    fn native_call(
        &mut self,
        _: &mut Program<'p>,
        _: InternedStr<'p>,
        _: &[Value<'p>],
    ) -> Result<Value<'p>, NativeError> {
        Err(NativeError)
    }
}
