//! Puts the evaluator's errors, which have no text of their own, into words and places.

use std::fmt::Debug;

use rsjsonnet_lang::lexer::LexError as Lex;
use rsjsonnet_lang::parser::ParseError;
use rsjsonnet_lang::program::{
    AnalyzeError as Analysis, EvalError, EvalErrorKind as Kind, EvalStackTraceItem as Frame,
    LoadError,
};
use rsjsonnet_lang::span::SpanId;

const MAX_MESSAGE_CHARS: usize = 500;

pub(super) fn of_loading(error: &LoadError) -> (SpanId, String) {
    match error {
        LoadError::Parse(ParseError::Expected { span, .. }) => (
            *span,
            "this is not valid Jsonnet; look for a missing comma or bracket".to_owned(),
        ),
        LoadError::Lex(
            error @ (Lex::InvalidChar { span, .. }
            | Lex::InvalidUtf8 { span, .. }
            | Lex::UnfinishedMultilineComment { span }
            | Lex::LeadingZeroInNumber { span }
            | Lex::MissingFracDigits { span }
            | Lex::MissingExpDigits { span }
            | Lex::MissingDigitAfterUnderscore { span }
            | Lex::ExpOverflow { span }
            | Lex::InvalidEscapeInString { span, .. }
            | Lex::IncompleteUnicodeEscape { span }
            | Lex::InvalidUtf16EscapeSequence { span, .. }
            | Lex::UnfinishedString { span }
            | Lex::MissingLineBreakAfterTextBlockStart { span }
            | Lex::MissingWhitespaceTextBlockStart { span }
            | Lex::InvalidTextBlockTermination { span }),
        ) => (*span, in_words(error)),
        LoadError::Analyze(
            error @ (Analysis::UnknownVariable { span, name }
            | Analysis::RepeatedLocalName {
                repeated_span: span,
                name,
                ..
            }
            | Analysis::RepeatedFieldName {
                repeated_span: span,
                name,
                ..
            }
            | Analysis::RepeatedParamName {
                repeated_span: span,
                name,
                ..
            }),
        ) => (*span, format!("{} '{name}'", in_words(error))),
        LoadError::Analyze(
            error @ (Analysis::SelfOutsideObject { self_span: span }
            | Analysis::SuperOutsideObject { super_span: span }
            | Analysis::DollarOutsideObject { dollar_span: span }
            | Analysis::PositionalArgAfterNamed { arg_span: span }
            | Analysis::TextBlockAsImportPath { span }
            | Analysis::ComputedImportPath { span }),
        ) => (*span, in_words(error)),
    }
}

/// The places come innermost first.
pub(super) fn of_evaluating(error: &EvalError) -> (Vec<SpanId>, String) {
    let words = in_words(&error.kind);
    let (span, message) = match &error.kind {
        Kind::ExplicitError { span, message } => (Some(*span), message.clone()),
        Kind::Other { span, message } => (*span, message.clone()),
        Kind::AssertFailed { span, message } => (Some(*span), message.clone().unwrap_or(words)),
        Kind::ImportFailed { span, path } => (
            Some(*span),
            format!("there is no '{path}' to import; check directory.jsonnet.libs"),
        ),
        Kind::UnknownExtVar { name } => (
            None,
            format!("there is no external variable '{name}'; add it to directory.jsonnet.extVars"),
        ),
        Kind::UnknownObjectField {
            span,
            field_name: name,
        }
        | Kind::RepeatedFieldName { span, name } => (Some(*span), format!("{words} '{name}'")),
        Kind::UnknownCallParam { span, param_name }
        | Kind::RepeatedCallParam { span, param_name }
        | Kind::CallParamNotBound { span, param_name } => {
            (*span, format!("{words}: '{param_name}'"))
        }
        Kind::InvalidStdFuncArgType {
            func_name,
            arg_index,
            ..
        } => (
            None,
            format!(
                "argument {} of std.{func_name} has the wrong type",
                arg_index + 1
            ),
        ),
        Kind::InvalidBinaryOpTypes { span, .. }
        | Kind::CalleeIsNotFunction { span, .. }
        | Kind::TooManyCallArgs { span, .. }
        | Kind::DivByZero { span } => (*span, words),
        Kind::InvalidIndexedType { span, .. }
        | Kind::NumericIndexOutOfRange { span, .. }
        | Kind::FieldOfNonObject { span }
        | Kind::ForSpecValueIsNotArray { span, .. }
        | Kind::CondIsNotBool { span, .. } => (Some(*span), words),
        _ => (None, words),
    };
    let frames = error
        .stack_trace
        .iter()
        .rev()
        .filter_map(|frame| match frame {
            Frame::Expr { span } | Frame::Variable { span, .. } | Frame::Import { span } => {
                Some(*span)
            }
            Frame::Call { span, .. }
            | Frame::ArrayItem { span, .. }
            | Frame::ObjectField { span, .. } => *span,
            _ => None,
        });
    let message = message.chars().take(MAX_MESSAGE_CHARS).collect();
    (span.into_iter().chain(frames).collect(), message)
}

/// The name of a variant, without its fields, which may hold the user's values.
fn in_words(variant: &impl Debug) -> String {
    let mut words = String::new();
    for letter in format!("{variant:?}")
        .chars()
        .take_while(char::is_ascii_alphanumeric)
    {
        words.extend((letter.is_ascii_uppercase() && !words.is_empty()).then_some(' '));
        words.push(letter.to_ascii_lowercase());
    }
    words
}
